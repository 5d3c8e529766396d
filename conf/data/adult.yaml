# @package _global_
data:
  name: adult
  _target_: fairexp.data.tabular.Adult
  path: null  # the copy that ships with fairexp
  sensitive: sex
  cut: null
  weight: null  # fnlwgt is the survey weight
  within: []  # columns inside whose levels groups are compared
  val: 0.0
  test: 0.33
