name: fairlearn_reductions  # Fairlearn's ExponentiatedGradient around the backbone
range: [0, 0.25, 0.5, 0.7, 0.85, 1]  # the share of the unconstrained model's gap to take away
eps: 0.01  # these two are Fairlearn's own, at its defaults
max_iter: 50
