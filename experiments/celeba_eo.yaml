# @package _global_
defaults:
  - override /data: celeba
  - override /criterion: eo_tpr

name: celeba_eo
grid:
  criterion: eo_tpr
  stop: {linear: 0.03, relu_diff: 0.15, logsig_diff: 0.2, logsig_sum: 0.2, hinge_sum: 0.15, sigmoid: 0.4}
