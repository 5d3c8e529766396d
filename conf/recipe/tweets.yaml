# @package _global_
defaults: [yelp]
