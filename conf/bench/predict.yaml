# @package _global_
# `predict` against a scikit-learn pipeline, and how well it notices drift in real tables
name: predict
cases: [numbers, categories]  # also drift, with tables=DIR
studies: 2
seeds: [0]
scale: 1.0
