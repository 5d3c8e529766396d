name: sigmoid
stop: 0.8  # where lam=range ends under solver=sgd, if the experiment does not say
