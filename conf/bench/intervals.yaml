# @package _global_
# The delivered model and the verdict on real tables, against what the buyer could do alone
name: intervals
seeds: [0]
