name: adversary  # adversarial debiasing, by SGD
range: [0, 0.5, 1, 2, 4, 8]
