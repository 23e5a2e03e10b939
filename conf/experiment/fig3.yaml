# @package _global_
# CombineWad tracks accuracy better than AggWad, with skewed labels
name: fig3
cases: [cifar10, fashion]
