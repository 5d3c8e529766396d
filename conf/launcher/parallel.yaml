name: parallel
jobs: null  # how many at once; null is one for each GPU or, with none to use, for each core
