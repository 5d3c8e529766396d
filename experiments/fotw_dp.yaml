# @package _global_
defaults:
  - override /data: fotw
  - override /criterion: dp

name: fotw_dp
backbone: {pretrained: true, frozen: early}
grid:
  criterion: dp
  stop: {linear: 0.06, relu_diff: 0.3, logsig_diff: 0.4, logsig_sum: 0.4, hinge_sum: 0.3, sigmoid: 0.8}
