# @package _global_
# Federated trees against pooled boosting and FedXgbBagging, on the folder tables=DIR
name: trees
seeds: [0, 1, 2, 3]  # each takes another source of a table as the buyer
