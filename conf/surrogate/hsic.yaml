name: hsic  # the Hilbert-Schmidt independence criterion of the logit and the group, by SGD
range: [0, 1, 2.5, 5, 10, 20, 50]
bandwidth: 1.0
