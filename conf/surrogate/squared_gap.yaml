name: squared_gap  # the square of each batch's gap in mean probability, by SGD
range: [0, 0.3, 1, 3, 10, 30]
