# Each class is shared among the sellers by a draw from Dirichlet(alpha).
defaults: [iid, _self_]
name: dirichlet
sellers: 10
alpha: 0.5
