"""A study on the platform. It never opens a party's data. Start reading at `pipeline`."""
