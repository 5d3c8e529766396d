name: linear
_target_: fairexp.learners.network.backbones.tabular.Linear
