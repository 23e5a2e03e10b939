# @package _global_
# Selection for an unlabelled buyer, on the diabetes data
name: fig8
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
