format: 5
releases:
- groups
- dp
min_group: 10
max_epsilon: 8.0
max_delta: 0.0001
min_rows: 10
min_update: 50
min_bin: 5
models:
- linear
- mlp
- cnn
- resnet18
- trees
encoders: []
buyers: '*'
trusted: []
approval: auto
free_rows: 50
checks: true
require_epsilon: false
secure_sum: false
share_noise: false
price: 0.5
unpriced: approval
