# @package _global_
defaults:
  - override /solver: native

backbone:
  name: trees
  _target_: fairexp.learners.boosted.BoostedTrees
  rounds: 100
  leaves: 31
  lr: 0.1
  params: {}  # any other parameter of LightGBM's, such as backbone.params.min_data_in_leaf=50
