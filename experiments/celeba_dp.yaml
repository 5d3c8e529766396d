# @package _global_
defaults:
  - override /data: celeba
  - override /criterion: dp

name: celeba_dp
grid:
  criterion: dp
  stop:
    linear: {paper: 0.06}
    relu_diff: {paper: 0.3}
    logsig_diff: {paper: 0.36}
    logsig_sum: {paper: 0.4}
    hinge_sum: {paper: 0.3}
    sigmoid: {paper: 0.8}
