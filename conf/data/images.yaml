# @package _global_
defaults:
  - override /backbone: torchvision

data:
  name: images
  _target_: fairexp.data.images.Images
  path: null  # a table of paths, or a `datasets` data set by its folder or Hub name
  pictures_path: null  # where a table's paths start from; null is the table's folder
  subset: null  # the configuration of a data set that has several
  column: null  # the column of paths or pictures
  target: null
  positive: null
  sensitive: null  # a column or a list
  cut: null  # divides a sensitive number in two
  sheet: null
  decimal: null
  image_size: 224
  crop: 1.0  # the share of the shorter side that is kept; null stretches the whole picture
  val: 0.2
  test: 0.2
