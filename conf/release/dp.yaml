name: dp
epsilon: 1.0
delta: 1.0e-6
