# @package _global_
# The four strategies against Flower's niid_bench values
name: aggregators
seeds: [0]
cases: [fedavg, fedprox, scaffold, fednova]
study:
  - market=dirichlet
  - market.dataset=fashion
  - market.buyer_rows=10000
  - model=cnn
  - training.rounds=50
  - training.batch_size=64
  - training.lr=0.01
  - training.weight_decay=0
  - training.schedule=constant
  - training.momentum=0.9
