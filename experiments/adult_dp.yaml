# @package _global_
defaults:
  - override /data: adult
  - override /criterion: dp

name: adult_dp
grid:
  criterion: dp
  stop: {linear: 0.125, relu_diff: 0.25, logsig_diff: 0.3, logsig_sum: 0.2, hinge_sum: 0.125, sigmoid: 0.55}
