# @package _global_
# A usual study against scikit-learn on the pooled rows, as whole processes
name: study
cases: [numbers, categories]
