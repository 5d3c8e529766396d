# @package _global_
defaults:
  - override /backbone: transformer

data:
  name: tweets
  _target_: fairexp.data.tweets.Tweets
  path: null  # the table, or its folder; null is data_dir/tweets
  max_length: 128
  val: 0.2
  test: 0.2
