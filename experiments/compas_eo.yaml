# @package _global_
defaults:
  - override /data: compas
  - override /criterion: eo_fpr

name: compas_eo
grid:
  criterion: eo_fpr
  stop: {linear: 0.175, relu_diff: 0.5, logsig_diff: 0.35, logsig_sum: 0.35, hinge_sum: 0.175, sigmoid: 0.7}
