# @package _global_
defaults:
  - override /data: toy
  - override /criterion: dp

name: toy
grid:
  criterion: dp
  points: 101
  stop: {linear: 0.5, logsig_sum: 0.5}
