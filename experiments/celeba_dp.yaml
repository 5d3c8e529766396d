# @package _global_
defaults:
  - override /data: celeba
  - override /criterion: dp

name: celeba_dp
grid:
  criterion: dp
  stop:
    linear: {paper: 0.06, laptop: 0.1}
    relu_diff: 0.3
    logsig_diff: 0.36
    logsig_sum: {paper: 0.4, laptop: 0.25}
    hinge_sum: 0.3
    sigmoid: 0.8
