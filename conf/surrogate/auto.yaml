name: auto  # logsig_diff or, with threshold or select, sigmoid
stop: 0.4
