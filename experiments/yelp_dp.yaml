# @package _global_
defaults:
  - override /data: yelp
  - override /criterion: dp

name: yelp_dp
grid:
  criterion: dp
  stop:
    linear: {paper: 0.05}
    relu_diff: {paper: 0.1}
    logsig_diff: {paper: 0.2}
    logsig_sum: {paper: 0.2}
    hinge_sum: {paper: 0.1}
    sigmoid: {paper: 0.4}
