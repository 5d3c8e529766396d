name: reweigh
stop: 0  # the baseline has no lam
