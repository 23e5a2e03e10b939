# The same classes everywhere, with wrong labels at two sellers.
defaults: [iid, _self_]
name: mislabel
sellers:
  a: {wrong: 0.0}
  b: {wrong: 0.2}
  c: {wrong: 0.05}
