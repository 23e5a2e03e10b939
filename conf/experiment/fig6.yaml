# @package _global_
# Ascent to the even split, and away from wrong labels
name: fig6
cases: [cifar10, fashion]
