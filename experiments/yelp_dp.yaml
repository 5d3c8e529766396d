# @package _global_
defaults:
  - override /data: yelp
  - override /criterion: dp

name: yelp_dp
grid:
  criterion: dp
  stop: {linear: 0.05, relu_diff: 0.1, logsig_diff: 0.2, logsig_sum: 0.2, hinge_sum: 0.1, sigmoid: 0.4}
