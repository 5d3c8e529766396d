# @package _global_
defaults: [laptop/images]
