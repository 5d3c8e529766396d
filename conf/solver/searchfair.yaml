# @package _global_
defaults:
  - override /surrogate: logsig_sum

solver:
  name: searchfair
  l2: 1.0e-3
  landmarks: 2000  # half of the training rows, up to this many
  side: 32  # pictures are shrunk to this many pixels a side
