# @package _global_
l2: 1.0e-6
min_group_rows: 50
