name: linear
_target_: fairexp.models.backbones.tabular.Linear
