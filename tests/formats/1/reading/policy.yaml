format: 1
releases:
- groups
- dp
min_group: 10
max_epsilon: 8.0
max_delta: 0.0001
min_rows: 10
max_rows: 50
models:
- linear
- mlp
- cnn
- resnet18
encoders: []
reading:
  label: outcome
  ignore:
  - fee
  keep: []
  categorical: []
  dates: []
  decimal: comma
