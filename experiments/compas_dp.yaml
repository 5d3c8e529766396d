# @package _global_
defaults:
  - override /data: compas
  - override /criterion: dp

name: compas_dp
grid:
  criterion: dp
  stop: {linear: 0.25, relu_diff: 0.625, logsig_diff: 0.5, logsig_sum: 0.45, hinge_sum: 0.25, sigmoid: 0.9}
