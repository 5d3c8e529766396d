name: native  # the backbone is a learner, and trains in its own way
