# @package _global_
defaults:
  - override /data: adult
  - override /criterion: dp
  - override /surrogate: linear

name: adult_degeneracy
data: {test: 0.0}
l2: 2.007735e-8  # the paper's almost absent ridge: 2^-19 over 95 weights
grid:
  criterion: dp
  points: 41
  stop: {linear: 0.08, logsig_sum: 0.2}
