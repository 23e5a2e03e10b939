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
    rows: 300
    codes:
      0:
        meaning: ''
        share: 0.53
      1:
        meaning: ''
        share: 0.47
  gender:
    kind: category
    meaning: ''
    unit: ''
    rows: 300
    codes:
      F:
        meaning: ''
        share: 0.29
        correlation: {1: -0.35}
      M:
        meaning: ''
        share: 0.71
        correlation: {1: 0.35}
  chest_pain:
    kind: number
    meaning: ''
    unit: ''
    rows: 300
    correlation: {1: -0.2}
    codes:
      1:
        meaning: ''
        share: 0.38
        correlation: {1: 0.15}
      2:
        meaning: ''
        share: 0.34
        correlation: {1: 0.1}
      3:
        meaning: ''
        share: 0.2
        correlation: {1: -0.15}
      4:
        meaning: ''
        share: 0.09
        correlation: {1: -0.15}
  tone:
    kind: number
    meaning: ''
    unit: ''
    rows: 300
    usual: [-1.4, -0.1, 1.3]
    correlation: {1: 0.3}
  Cholesterol:
    kind: number
    meaning: ''
    unit: ''
    rows: 300
    usual: [4.8, 6.0, 7.3]
    correlation: {1: 0.0}
