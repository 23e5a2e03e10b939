# The MLP, and for tables boosted trees too. The delivered model draws on both.
defaults: [trees, _self_]
name: auto
hidden: null  # [64], or no hidden layer where free text is hashed
