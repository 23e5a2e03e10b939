defaults:
  - _self_
  - market: demo
  - features: pixels
  - model: auto
  - strategy: scaffold_m
  - release: groups
  - selector: guarded
  - runtime: embedded

budget: null   # rows to buy whatever the verdict; beside spend, worth or target, the most rows
spend: null    # a limit in money
worth: null    # the money that 0.01 of the metric is worth; one unit, for an error
target: null   # a score to reach at the least cost
metric: null   # such as accuracy, balanced_accuracy or mse; by the task otherwise
exclude: []    # sellers to leave out
out: null      # studies/COMMAND-ID otherwise

prices: null   # {NAME:PRICE}; prices.yaml in the market folder otherwise
currency: null  # such as EUR, which is shown with all money; prices.yaml or market.yaml otherwise
mixture: null  # {NAME:SHARE}, for train and value
own_rows: true  # whether the buyer's side finishes the model on its own rows
buyer: null    # whose study it is, where the operator starts one among several buyers
pilot: null    # rows that each seller offers for trials; 1000 otherwise
fresh_pilot: null  # whether trials use rows drawn by lot; otherwise only where a buyer's kit asks
free_rows: null  # on one machine, that rule for each seller whose policy is silent on it
trials: null   # 40, or 20 where each trains two models
seed: 0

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
  epsilon: null  # one guarantee over all that a seller sends; the largest that they allow otherwise
  delta: 1.0e-6
  exact: false   # asks for training without noise, which a study on one machine gets unasked
  secure_sum: null  # true insists on it; it is used wherever it can be otherwise

training:
  rounds: null  # 45 for linear and mlp, up to 90 with many sellers of images; 150 for other networks
  epochs: null  # passes over the purchase in each round; by its size and the rounds otherwise
  batch_size: auto  # 32 to 128 by the data
  lr: null      # 0.05 or 0.1 for classification, less for regression
  schedule: linear  # which lowers the rate towards zero; or constant
  momentum: 0.0
  weight_decay: auto  # up to 0.02 for small tables
  fix_statistics: 0.25  # the share of the rounds after which BatchNorm's statistics stay fixed
  send_frozen: false

data:
  label: null   # the label column; "label" otherwise
  ignore: []
  keep: []
  categorical: []
  numeric: []
  dates: []
  decimal: null
  date_order: null  # day_first or month_first, for dates such as 01/02/2024
  sheet: null
  missing: null   # codes for a missing cell, such as [-9,unknown]
  encoding: null
  text: null      # the columns of free text; those that hold sentences otherwise
  group: null     # the column of a person's id, or none; found in the buyer's file otherwise
  time: null      # the column of dates, [year,month,day], or none; found otherwise
  event: null     # 1 if the event was seen and 0 if censored; the label is then the time
  exposure: null  # the time or size at risk; the label is then a count
  weight: null    # each row's weight, in training and in every score
  rename: null    # {FILE'S NAME:STUDY'S NAME}
  recode: null    # {COLUMN:{OLD:NEW}}
  convert: null   # {COLUMN:{times:FACTOR,plus:OFFSET}}
  task: null
  labels: null
  bounds: null
  scaling: auto
  image_size: null
