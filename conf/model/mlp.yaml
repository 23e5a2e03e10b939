name: mlp
hidden: [64]
