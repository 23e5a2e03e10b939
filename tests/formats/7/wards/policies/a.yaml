format: 6
trusted: []
unpriced: free
models: [mlp, trees]
reading:
  rename: {Cholesterol: chol}
  convert: {chol: {times: 38.67}}
  recode: {label: {2: null}}
  date_order: day_first
