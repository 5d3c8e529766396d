# @package _global_
defaults:
  - override /data: celeba
  - override /criterion: eo_tpr

name: celeba_eo
grid:
  criterion: eo_tpr
  stop:
    linear: {paper: 0.03}
    relu_diff: {paper: 0.15}
    logsig_diff: {paper: 0.2}
    logsig_sum: {paper: 0.2}
    hinge_sum: {paper: 0.15}
    sigmoid: {paper: 0.4}
