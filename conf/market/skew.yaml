# No two sellers share a class.
defaults: [iid, _self_]
name: skew
sellers:
  a: {classes: [0, 1, 2]}
  b: {classes: [3, 4, 5]}
  c: {classes: [6, 7, 8, 9]}
