# @package _global_
l2: 0.0
grid: {points: 21}
train: {epochs: 3, batch_size: 8, lr: 2.0e-5, weight_decay: 1.0e-3, schedule: linear, clip: 1.0}
