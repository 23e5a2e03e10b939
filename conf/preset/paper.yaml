# @package _global_
# The paper's settings. They take days without a GPU.
preset: paper
seeds: [0, 1, 2]
mixtures: 64
scale: 1.0
training:
  - strategy=fedprox
  - model=cnn
  - training.rounds=80
  - training.epochs=10
  - training.lr=0.01
  - release.by_name=false  # the paper's distance
