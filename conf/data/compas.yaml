# @package _global_
data:
  name: compas
  _target_: fairexp.data.tabular.Compas
  path: null  # the copy that ships with fairexp
  sensitive: race
  cut: null
  within: []  # columns inside whose levels groups are compared
  val: 0.0
  test: 0.33
