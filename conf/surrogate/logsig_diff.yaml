name: logsig_diff
stop: null  # a last lam for lam=range under solver=sgd; null finds it from the models
