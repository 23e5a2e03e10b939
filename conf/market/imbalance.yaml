# Appendix C.2: four classes make up 70% and 91% of two sellers' rows.
defaults: [iid, _self_]
name: imbalance
sellers:
  a: {wrong: 0.0}
  b: {major: [0, 1, 2, 3], major_share: 0.7}
  c: {major: [0, 1, 2, 3], major_share: 0.91}
