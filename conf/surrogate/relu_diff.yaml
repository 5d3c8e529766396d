name: relu_diff
stop: 0.4  # where lam=range ends under solver=sgd, if the experiment does not say
