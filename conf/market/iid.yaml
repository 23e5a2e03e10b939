# Sellers that are all alike. The other simulated markets build on this one.
name: iid
dataset: digits  # digits, shifted_digits, fashion, mnist, mnist5k, cifar10, diabetes, breast_cancer
root: null       # a local copy of the data set
sellers: 3
alpha: null
rows: null       # for each seller; 6000, or as many as there are, otherwise
buyer_rows: null
buyer_classes: null
buyer_labelled: true
seed: null       # the study's seed otherwise
