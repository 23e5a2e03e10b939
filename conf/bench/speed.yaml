# @package _global_
# Ratios against plain baselines, side by side (the default)
name: speed
cases: [mlp, cnn, distances, path, fedwad]
