"""Models, local training and metrics. Nothing here reads a file of data."""
