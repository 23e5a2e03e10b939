"""The ServerApp: it runs a study over a Flower grid, and never opens a party's data."""
