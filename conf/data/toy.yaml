# @package _global_
data:
  name: toy
  _target_: fairexp.data.tabular.Toy
  outlier: false
  val: 0.0
