# @package _global_
data:
  name: table
  _target_: fairexp.data.tabular.Table
  path: null
  target: null
  positive: null
  sensitive: null
  drop: []
  cut: null
  sheet: null
  decimal: null
  missing: null
  val: 0.2
  test: 0.2
