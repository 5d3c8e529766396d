name: fairlearn_thresholds  # Fairlearn's ThresholdOptimizer on the unconstrained model; it needs the group to decide
range: [0, 0.25, 0.5, 0.7, 0.85, 1]  # the share of that model's gap to take away
