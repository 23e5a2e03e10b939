# Two sellers have half of the digits each. The third has all, with half of its labels wrong.
defaults: [iid, _self_]
name: demo
sellers:
  a: {classes: [0, 1, 2, 3, 4]}
  b: {classes: [5, 6, 7, 8, 9]}
  c: {wrong: 0.5}
