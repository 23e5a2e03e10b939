# Ten sellers that overlap, and differ in relevance and in quality.
defaults: [iid, _self_]
name: crowd
sellers:
  a: {classes: [0, 1, 2, 3]}
  b: {classes: [4, 5, 6, 7]}
  c: {classes: [0, 2, 4, 6], wrong: 0.1}
  d: {classes: [1, 3, 5, 7], wrong: 0.5}
  e: {classes: [8, 9]}
  f: {wrong: 0.3}
  g: {wrong: 0.8}
  h: {classes: [6, 7, 8, 9]}
  i: {major: [0, 1], major_share: 0.8}
  j: {classes: [2, 3, 4], wrong: 0.6}
buyer_classes: [0, 1, 2, 3, 4, 5, 6, 7]
