# @package _global_
criterion: dp
