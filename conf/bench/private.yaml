# @package _global_
# What epsilon 8 keeps of an exact purchase's gain on real tables, and whether its quotes hold
name: private
seeds: [0]
studies: 6  # so that a table with many sources does not outweigh the rest
