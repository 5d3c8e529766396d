# @package _global_
defaults:
  - override /solver: sgd

backbone:
  name: mlp
  _target_: fairexp.learners.network.backbones.tabular.MLP
  hidden: [64, 64]
  dropout: 0.2
train: {epochs: 20, batch_size: 64, lr: 0.003}
