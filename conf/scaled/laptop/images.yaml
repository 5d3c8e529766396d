# @package _global_
data: {image_size: 64}
max_rows: 15000
grid: {points: 8}
train: {epochs: 3, batch_size: 64, lr: 1.0e-3, schedule: linear, warmup: 0.1, finetune_epochs: 1, finetune_lr: 5.0e-4}
compute: {checkpoint_every: 50}
