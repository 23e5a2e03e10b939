"""The paper's experiments, for `fedmarket reproduce`."""
