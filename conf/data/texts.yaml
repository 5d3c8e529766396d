# @package _global_
defaults:
  - override /backbone: transformer

data:
  name: texts
  _target_: fairexp.data.texts.Texts
  path: null  # a table of texts, or a `datasets` data set by its folder or Hub name
  subset: null  # the configuration of a data set that has several
  column: null  # the column of texts
  target: null
  positive: null
  sensitive: null  # a column or a list
  cut: null  # divides a sensitive number in two
  sheet: null
  decimal: null
  max_length: 512
  val: 0.2
  test: 0.2
