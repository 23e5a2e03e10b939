"""The benchmarks of `fedmarket bench`."""
