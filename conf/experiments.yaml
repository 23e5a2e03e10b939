# `fedmarket reproduce` and `fedmarket bench`. Any other key goes on to the studies that they run.
defaults:
  - _self_
  - preset: quick
  - experiment: null
  - bench: null

name: null
out: results
cifar10: null  # a folder with train/CLASS and test/CLASS; torchvision downloads it otherwise
tables: null   # a folder of tables with the columns source and label
cases: []      # what to run on: data sets, markets or measurements, by the experiment
studies: null  # the most of each real table, for each seed
study: []
