# @package _global_
# How often the intervals hold, on the tables on which their constants are chosen
name: intervals
seeds: [0]
