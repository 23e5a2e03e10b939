defaults:
  - _self_
  - market: demo
  - features: pixels
  - model: auto
  - strategy: scaffold_m
  - release: groups
  - selector: guarded
  - runtime: embedded

budget: null   # rows to buy; half the stock if neither target nor spend is given
target: null   # a score to reach at the least cost
spend: null    # a limit in money
worth: null    # the money that 0.01 of the metric is worth; one unit, for an error
own_rows: true  # whether the buyer's side finishes the model on its own rows
exclude: []    # sellers to leave out
buyer: null    # whose study it is, where the operator starts one among several buyers
prices: null   # {NAME:PRICE}; prices.yaml in the market folder otherwise
mixture: null  # {NAME:SHARE}, for train and value
metric: null   # such as accuracy, balanced_accuracy or mse; by the task otherwise
pilot: null    # rows that each seller offers for trials; 1000 otherwise
fresh_pilot: false  # whether trials use rows drawn by lot; true where a buyer's kit asks
trials: 40     # half as many under model=auto, where each trial trains two models
seed: 0
out: null      # studies/COMMAND-ID otherwise

features:
  text_encoder: null  # a sentence encoder for free text; words are hashed otherwise

# Eq. 6 moves a share t towards k Gaussian points of deviation sigma. docs/method.md says why k is 1.
release:
  t: 0.5
  k: 1
  sigma: 1.0
  power: 2  # 2 for W2, 1 for W1
  by_name: true  # whether classes are compared by name too; false gives the paper's distance

privacy:
  epsilon: null  # one guarantee over everything that a seller sends in the study
  delta: 1.0e-6
  secure_sum: false  # whether the platform sees only the sum of the sellers' updates

training:
  rounds: null  # 45 for linear and mlp, 150 for other networks; 15 if epochs is set
  rounds_per_seller: null  # 15, which raises the rounds up to 90; 0 if rounds or epochs is set
  epochs: null  # passes over the purchase in each round; otherwise 2 to 10 by its size, times effort
  effort: null  # 15 / rounds; 1 if rounds is set
  batch_size: null  # 32 to 128 by the data; 32 if rounds, epochs or lr is set
  lr: null      # 0.05 or 0.1 for classification, less for regression
  schedule: null  # linear, which lowers the rate towards zero; constant if lr is set
  momentum: 0.0
  weight_decay: null  # up to 0.02 for small tables; 0 if rounds, epochs or lr is set
  fix_statistics: 0.25  # the share of the rounds after which BatchNorm's statistics stay fixed
  send_frozen: false

data:
  label: null   # the label column; "label" otherwise
  ignore: []
  keep: []
  categorical: []
  dates: []
  decimal: null
  sheet: null
  missing: null   # codes for a missing cell, such as [-9,unknown]
  encoding: null
  text: null      # the columns of free text; those that hold sentences otherwise
  task: null
  labels: null
  bounds: null
  scaling: auto
  image_size: null
