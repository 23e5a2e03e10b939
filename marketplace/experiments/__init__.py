"""The paper's experiments and the benchmarks. Nothing that a study runs imports them."""
