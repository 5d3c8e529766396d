name: head
l2: 1.0e-3
# Also train the network to tell the groups apart. That output never decides, but it keeps the group legible.
group_output: true
min_points: 26  # the path is cheap, so lam=range always draws it finely
