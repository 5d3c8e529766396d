# @package _global_
data:
  name: german
  _target_: fairexp.data.tabular.German
  path: null  # the copy that ships with fairexp
  sensitive: sex
  cut: null  # age, when it is sensitive, is cut at 30
  within: []  # columns inside whose levels groups are compared
  val: 0.0
  test: 0.33
