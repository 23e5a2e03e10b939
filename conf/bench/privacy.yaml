# @package _global_
# Leakage against usefulness, for each kind of release and for privacy.epsilon; tables=DIR adds its tables
name: privacy
seeds: [0, 1, 2, 3]
cases: [skew, messy, epsilon, audit, secure_sum]
