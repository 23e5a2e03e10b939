# The paper's release. The platform can rebuild the rows from it.
name: rows
t: 0.5
k: 1
sigma: 1.0
power: 2
