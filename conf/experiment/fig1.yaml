# @package _global_
# Good mixtures stay good as the budget grows
name: fig1
cases: [cifar10, fashion]
