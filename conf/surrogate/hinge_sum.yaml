name: hinge_sum
stop: 0.2  # where lam=range ends under solver=sgd, if the experiment does not say
