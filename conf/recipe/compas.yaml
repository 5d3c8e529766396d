# @package _global_
l2: 6.0e-4
