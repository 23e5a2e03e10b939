# Two useful sellers, two with many wrong labels, and one with classes that the buyer lacks.
defaults: [iid, _self_]
name: messy
sellers:
  a: {classes: [0, 2, 4]}
  b: {classes: [5, 7, 9]}
  c: {classes: [5, 7, 9], wrong: 0.6}
  d: {classes: [1, 3, 8]}
  e: {classes: [0, 2, 4, 6], wrong: 0.6}
buyer_classes: [0, 2, 4, 5, 7, 9]
