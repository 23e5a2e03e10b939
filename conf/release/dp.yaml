name: dp
epsilon: 1.0
delta: 1.0e-6
t: 0.5
k: 1
sigma: 1.0
power: 2
