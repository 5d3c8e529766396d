# @package _global_
defaults: [laptop/texts, _self_]

data: {max_length: 48}
