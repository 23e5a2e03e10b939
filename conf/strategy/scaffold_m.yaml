# SCAFFOLD with momentum on the platform.
name: scaffold_m
momentum: 0.7
half: true  # whether trainable numbers travel in 16 bits
mu: 0.1  # for FedProx, which strategy.mu= chooses unless a strategy is named
