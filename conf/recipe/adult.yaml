# @package _global_
l2: 5.0e-6
