# fairexp splits [OVERRIDES] writes a job's rows with their splits, for a method of your own. It takes the data
# settings and the seed of a training command, and these:
output: splits.csv
features: raw  # for a table: raw, encoded as our linear model and networks get them, or none
