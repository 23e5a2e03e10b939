# @package _global_
# Time and peak memory of a usual study at ten times the sellers, rows, columns and classes
name: growth
cases: [sellers, rows, columns, classes]
