# @package _global_
# CombineWad against AggWad, with the same classes at every seller
name: fig7
cases: [cifar10, fashion]
