# @package _global_
defaults:
  - override /data: fotw
  - override /criterion: dp

name: fotw_dp
backbone: {pretrained: true, frozen: early}
grid:
  criterion: dp
  stop:
    linear: {paper: 0.06}
    relu_diff: {paper: 0.3}
    logsig_diff: {paper: 0.4}
    logsig_sum: {paper: 0.4}
    hinge_sum: {paper: 0.3}
    sigmoid: {paper: 0.8}
