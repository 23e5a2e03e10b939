format: 1
task: regression
bounds:
  features:
  - -0.13776722569000302
  - 0.19878798965729408
  label:
  - 0.0
  - 346.0
