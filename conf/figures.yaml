output_dir: outputs  # runs are read from here, and figures go to output_dir/figures
run_missing: true  # first run the paper's tabular experiments that are not there yet
deep: false  # first run what Figure 4 lacks: CelebA, the tweets and Yelp at scale=laptop. It takes hours
wandb: null  # entity/project, to draw from W&B in place of local runs
