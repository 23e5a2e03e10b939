# Gradient-boosted trees. docs/settings.md explains these settings.
name: trees
args:
  trees: 60
  depth: 6
  lr: 0.15
  min_leaf: 5
  min_gain: 1.5
  l2: 3.0
  columns: null  # looked at in each round; twice the root of their number otherwise
  cuts: 15
