# @package _global_
data: {max_length: 128}
max_rows: 15000
grid: {points: 8}
train: {epochs: 3, batch_size: 32, lr: 3.0e-4, warmup: 0.1, finetune_epochs: 1, finetune_lr: 1.0e-4}
