# @package _global_
# Leakage against usefulness, for each kind of release
name: privacy
seeds: [0, 1, 2, 3]
cases: [skew, messy]
