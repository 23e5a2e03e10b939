# @package _global_
# The correlation differs among the aggregators, and with mu (also Fig. 10 to 13)
name: fig4
cases: [cifar10, fashion]
