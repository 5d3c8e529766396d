# @package _global_
defaults:
  - override /data: tweets
  - override /criterion: dp

name: tweets_dp
