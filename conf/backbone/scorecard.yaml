# @package _global_
defaults:
  - override /solver: native

backbone:
  name: scorecard
  _target_: fairexp.learners.scorecard.learner.ScorecardLearner
