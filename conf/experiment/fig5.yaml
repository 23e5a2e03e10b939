# @package _global_
# The paper's estimator against the baselines
name: fig5
cases: [cifar10, fashion]
