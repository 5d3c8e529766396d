# @package _global_
defaults:
  - override /data: adult
  - override /criterion: eo_tpr

name: adult_eo
grid:
  criterion: eo_tpr
  stop: {linear: 0.0125, relu_diff: 0.05, logsig_diff: 0.035, logsig_sum: 0.03, hinge_sum: 0.02, sigmoid: 0.06}
