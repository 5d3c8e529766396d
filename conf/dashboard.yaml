save: false  # true adds the workspace to the W&B project; false only writes output_dir/dashboard.json
entity: null  # the W&B user or team that owns the project; needed to save
project: fairexp  # as logger.project was for the runs
group: null  # show only this experiment's runs, such as adult_dp; null shows all
split: test  # the rows that the charts show: train, val or test
name: null  # what W&B calls the view; null is 'fairexp', and the experiment if there is one
output_dir: outputs
