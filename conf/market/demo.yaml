# The buyer has 300 digits, too few to learn them off centre. Two sellers have half of the classes
# each. The third has all, with labels that are no better than a guess.
defaults: [iid, _self_]
name: demo
dataset: shifted_digits
sellers:
  a: {classes: [0, 1, 2, 3, 4]}
  b: {classes: [5, 6, 7, 8, 9]}
  c: {wrong: 0.9}
