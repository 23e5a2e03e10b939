"""A study on the platform: its stages, its store and its result. It never opens a party's data."""
