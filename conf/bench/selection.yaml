# @package _global_
# Regret, prediction and targets of the selectors, on five markets
name: selection
seeds: [0, 1, 2, 3]
cases: [skew, mislabel, messy, crowd, cifar10]
