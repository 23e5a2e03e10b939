# A data dictionary. Fill in what is predicted, and each column's meaning and unit.
# Whoever gets this file reads all of it, so remove what you would not publish.
# usual: about the 10th, 50th and 90th percentile of the values other than 0
# correlation: with the label's classes, or with higher labels
format: 1
predicts: ''
label: label
columns:
  label:
    kind: category
    meaning: ''
    unit: ''
    rows: 80
    codes:
      0:
        meaning: ''
        share: 0.45
      1:
        meaning: ''
        share: 0.55
  sex:
    kind: number
    meaning: ''
    unit: ''
    rows: 80
    correlation: {1: 0.35}
    codes:
      0:
        meaning: ''
        share: 0.29
        correlation: {1: -0.35}
      1:
        meaning: ''
        share: 0.71
        correlation: {1: 0.35}
  pain:
    kind: number
    meaning: ''
    unit: ''
    rows: 80
    correlation: {1: 0.2}
    codes:
      2:
        meaning: ''
        share: 0.28
        correlation: {1: -0.3}
      3:
        meaning: ''
        share: 0.3
        correlation: {1: 0.25}
      4:
        meaning: ''
        share: 0.31
        correlation: {1: 0.05}
  tone:
    kind: number
    meaning: ''
    unit: ''
    rows: 80
    usual: [-1.4, -0.2, 1.2]
    correlation: {1: 0.35}
  chol:
    kind: number
    meaning: ''
    unit: ''
    rows: 80
    usual: [170.0, 230.0, 270.0]
    correlation: {1: 0.1}
