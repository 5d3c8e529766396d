name: censor
_target_: mylab.methods.Censor
hidden: 32
lr: 0.03
range: [0, 1, 2, 3, 5, 8]
