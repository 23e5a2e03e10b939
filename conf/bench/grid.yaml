# @package _global_
# The cost of selecting, as a share of a grid search at the full budget
name: grid
cases: [skew, messy]
