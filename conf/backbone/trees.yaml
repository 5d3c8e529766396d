# @package _global_
defaults:
  - override /solver: native

backbone:
  name: trees
  _target_: fairexp.learners.boosted.BoostedTrees
  rounds: null  # with both null, held-out rows choose them. Given one, the other is 100 or 31
  leaves: null
  lr: 0.1
  params: {}  # any other parameter of LightGBM's, such as backbone.params.min_data_in_leaf=50
