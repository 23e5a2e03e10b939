format: 1
task: regression
