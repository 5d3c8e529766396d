name: adversary  # adversarial debiasing, by SGD
range: [0, 0.5, 1, 2, 4, 8]
lr: null  # the adversary's own learning rate; by default the network's
