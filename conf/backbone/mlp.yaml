defaults:
  - override /solver: sgd

name: mlp
_target_: fairexp.models.backbones.tabular.MLP
hidden: [64, 64]
dropout: 0.2
