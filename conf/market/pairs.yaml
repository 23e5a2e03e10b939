# Five sellers have two classes each.
defaults: [iid, _self_]
name: pairs
sellers:
  a: {classes: [0, 1]}
  b: {classes: [2, 3]}
  c: {classes: [4, 5]}
  d: {classes: [6, 7]}
  e: {classes: [8, 9]}
