name: untidy
seed: 0
criterion: dp
surrogate: logsig_diff
surrogate_target: null
surrogate_options: {}
lams:
- 0.0
grid_points: null
tolerance: null
ratio: null
confidence: null
floor: null
margin: 1.3
constrain: joint
favourable: null
threshold: null
select: null
costs:
  false_positive: null
  false_negative: null
  true_positive: null
  true_negative: null
max_rows: null
min_group_rows: 30
l2: null
scale: paper
init: fresh
solver:
  name: newton
  l2: null
  group_output: false
  landmarks: null
  side: null
data:
  name: table
  _target_: fairexp.data.tabular.Table
  path: /project/untidy-rows.csv
  target: y
  positive: null
  negative: null
  sensitive: sex
  cut: null
  membership: []
  within: []
  count: null
  offset: null
  weight: null
  person: null
  time: null
  split: null
  drop: []
  allow: []
  categorical: []
  dates: born
  header: null
  sheet: null
  decimal: null
  missing:
    income:
    - '5555'
  val: 0.2
  test: 0.2
backbone:
  name: linear
  _target_: fairexp.learners.network.backbones.tabular.Linear
train:
  epochs: 50
  max_steps: null
  batch_size: 256
  lr: 0.1
  weight_decay: 0.0
  schedule: linear
  warmup: 0.0
  check_every: 200
  patience: 10
  clip: null
  precision: auto
  finetune_epochs: 50
  finetune_lr: 0.1
  adversarial: null
  augment: []
attack: null
compute:
  accelerator: auto
  devices: 1
  nodes: 1
  workers: 0
  checkpoint_every: 200
  log_every: 20
logger:
  mode: disabled
  project: fairexp
  entity: null
output_dir: /project/outputs
data_dir: /project/data
code: {}
label: null
