# The MLP, and for tables boosted trees too. The delivered model draws on both.
defaults: [trees, mlp, _self_]
name: auto
