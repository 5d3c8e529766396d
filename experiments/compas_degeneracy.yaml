# @package _global_
defaults:
  - override /data: compas
  - override /criterion: eo_fpr
  - override /surrogate: relu_diff

name: compas_degeneracy
data: {test: 0.0}
l2: 5.072736e-9  # the paper's almost absent ridge: 2^-19 over 376 weights
grid:
  criterion: eo_fpr
  points: 31
  stop: {relu_diff: 0.3, logsig_sum: 0.3}
