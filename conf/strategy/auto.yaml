name: auto
mu: 0.1  # for FedProx
