name: mmd  # MinDiff: the maximum mean discrepancy between the groups' probabilities, by SGD
range: [0, 0.25, 0.5, 1, 2, 4, 8]
bandwidth: 0.1
