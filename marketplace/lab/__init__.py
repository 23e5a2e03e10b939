"""Simulated markets, the privacy audit, the paper's experiments and the benchmarks."""
