# SCAFFOLD with momentum on the platform.
name: scaffold_m
momentum: 0.7
half: true  # whether trainable numbers travel in 16 bits
