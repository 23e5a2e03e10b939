# @package _global_
# Time and peak memory at ten times the sellers, the pilot and the stock
name: growth
cases: [sellers, pilot, stock]
