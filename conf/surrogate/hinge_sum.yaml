name: hinge_sum
stop: null  # a last lam for lam=range under solver=sgd; null finds it from the models
