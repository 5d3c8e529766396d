name: tempered
_target_: mylab.surrogates.tempered
temperature: 1.0
stop: 0.8
