format: 2
approval: manual
price: 0.5
max_pilot: 50
models: [mlp, trees]
