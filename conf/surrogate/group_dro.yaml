name: group_dro  # distributionally robust training over each group and label, by SGD
range: [0, 0.2, 0.4, 0.6, 0.8, 1]  # the robust loss's share of the whole
step: 0.01  # how fast weight moves to those with the highest loss
