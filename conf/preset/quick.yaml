# @package _global_
# Minutes on two cores: a small MLP, and a quarter of the paper's rows.
preset: quick
seeds: [0, 1, 2]
mixtures: 30
scale: 0.25
training:
  - strategy=fedprox
  - model=mlp
  - model.hidden=32
  - training.rounds=15
  - training.epochs=2
  - training.batch_size=32
  - training.lr=0.05
  - training.weight_decay=0
  - training.schedule=constant
  - release.by_name=false  # the paper's distance
