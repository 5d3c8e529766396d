output_dir: outputs  # runs are read from here, and figures go to output_dir/figures
run_missing: true  # first run the paper's tabular experiments that are not there yet
wandb: null  # entity/project, to draw from W&B in place of local runs
