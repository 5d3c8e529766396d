# @package _global_
l2: 0.0
grid: {points: 11}
train: {epochs: 10, batch_size: 32, lr: 1.0e-3, schedule: linear, warmup: 0.1}
