# @package _global_
defaults:
  - override /solver: sgd

backbone:
  name: transformer
  _target_: fairexp.learners.network.backbones.text.TransformerBackbone
  encoder: ${scale.text_encoder}  # a name on the Hugging Face Hub, or a folder
  pretrained: true
  frozen: none  # none, early (the embeddings and the first layer) or all
