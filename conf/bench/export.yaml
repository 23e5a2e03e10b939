# @package _global_
# One row through an exported model, against a scikit-learn pipeline, on tables of 20 columns
name: export
cases: [numbers, mixed, dated]
scale: 1.0
