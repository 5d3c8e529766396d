name: auto  # logsig_diff or, with threshold or select, sigmoid
stop: null  # a last lam for lam=range under solver=sgd; null finds it from the models
