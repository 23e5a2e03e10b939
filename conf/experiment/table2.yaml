# @package _global_
# The private distance against FedWad
name: table2
cases: [cifar10, fashion]
