# @package _global_
defaults:
  - override /backbone: torchvision

data:
  name: celeba
  _target_: fairexp.data.celeba.CelebA
  path: null  # a folder, a zip, or a Hub name; null is data_dir/celeba
  subset: null  # the configuration of a Hub data set
  target: Smiling
  sensitive: Male  # an attribute or a list
  image_size: 224
  crop: 0.875  # resize to 256, keep the central 224
