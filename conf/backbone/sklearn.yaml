# @package _global_
defaults:
  - override /solver: native

backbone:
  name: sklearn
  _target_: fairexp.learners.weighted.WeightedClassifier
  estimator:  # any classifier that takes sample weights, with its arguments: backbone.estimator.max_depth=8
    _target_: sklearn.ensemble.RandomForestClassifier
