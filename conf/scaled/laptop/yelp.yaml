# @package _global_
defaults: [laptop/texts, _self_]

data: {val: 0.15, test: 0.15}
