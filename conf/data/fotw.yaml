# @package _global_
defaults:
  - override /backbone: torchvision

data:
  name: fotw
  _target_: fairexp.data.fotw.FacesOfTheWorld
  path: null  # the folder of smiles_trset and smiles_valset; null is data_dir/fotw
  image_size: 224
  val: 0.1  # of the official training set; the official validation set is the test set
