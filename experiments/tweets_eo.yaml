# @package _global_
defaults:
  - override /data: tweets
  - override /criterion: eo_fpr

name: tweets_eo
