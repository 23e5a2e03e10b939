name: fedprox
mu: 0.1
