# @package _global_
# Projection to an unseen scale
name: fig9
cases: [cifar10, fashion, mnist]
