# @package _global_
defaults:
  - override /solver: sgd

backbone:
  name: torchvision
  _target_: fairexp.learners.network.backbones.vision.TorchvisionBackbone
  architecture: ${scale.image_network}
  pretrained: false  # true for torchvision's weights, or a Hub repository, or a .safetensors file
  frozen: none  # none, early (the stem and the first stage) or all
