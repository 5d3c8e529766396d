name: reweigh  # this baseline has no lam
