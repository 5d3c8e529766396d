# @package _global_
criterion: eo_fpr
