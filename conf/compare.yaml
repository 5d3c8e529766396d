# fairexp compare [FOLDER ...] compares the runs below these folders; with none, those in output_dir.
output_dir: outputs
output: null  # the folder to write; by default output_dir/compare
gaps: [0.05, 0.02]  # the table gives each method's test metric at these gaps
# accuracy, nll, auc, worst_group_accuracy, auc_gap, worst_group_ece, score_distance, ratio, cost, selected or attacked_accuracy
metric: accuracy
tune: []  # keys, such as train.lr, whose swept values are chosen among by the metric on validation rows
choose_on: auto  # where a gap is matched: train or val; auto is val if every method of the panel has such rows
reference: null  # the method that the others are paired with; by default logsig_diff, or else sigmoid
confidence: 0.95
code: current  # where a method's own code was edited: current leaves out the earlier runs, and all keeps them apart
