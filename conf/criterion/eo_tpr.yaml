# @package _global_
criterion: eo_tpr
