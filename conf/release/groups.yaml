name: groups
group_size: 10
# Eq. 6: move a share t towards k Gaussian points of deviation sigma. docs/method.md says why k is 1.
t: 0.5
k: 1
sigma: 1.0
power: 2  # 2 for W2, 1 for W1
