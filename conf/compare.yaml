# fairexp compare [FOLDER ...] compares the runs below these folders; with none, those in output_dir.
output_dir: outputs
output: null  # the folder to write; by default output_dir/compare
gaps: [0.05, 0.02]  # the table gives each method's test accuracy at these gaps
choose_on: auto  # where a gap is matched: train or val; auto is val for the methods that have such rows
reference: null  # the method that the others are paired with; by default logsig_diff, or the one with most models
confidence: 0.95
code: current  # where a method's own code was edited: current leaves out the earlier runs, and all keeps them apart
