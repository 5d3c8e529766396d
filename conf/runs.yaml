# fairexp runs [FOLDER ...] lists the runs below these folders; with none, those in output_dir.
output_dir: outputs
each: run  # a line for each run, with its sound model nearest to parity; or for each model
output: null  # a CSV file to write in place of the table, with a row for every model
