# @package _global_
l2: 0.0
grid: {points: 21}
train: {epochs: 3, batch_size: 32, lr: 0.01, schedule: plateau, check_every: 200}
