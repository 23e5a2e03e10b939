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
  - training.batch_size=32
  - training.lr=0.01
  - training.weight_decay=0
  - training.schedule=constant
  - release.by_name=false  # the paper's distance
