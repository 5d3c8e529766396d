defaults:
  - _self_
  - data: german

output_dir: outputs
seed: 0  # deals the folds, and draws what repair leaves to chance

# What is audited. With neither score nor run, the audit trains a model of its own on the table.
score: null  # a column of someone else's scores
threshold: null  # a score above it is a positive decision; by default 0.5, if the scores lie between 0 and 1
run: null  # a run folder, or a folder of runs that differ only in lam
lam: null  # which of its models; by default the one that met its tolerance, else the lam nearest 0

favourable: null  # the decision that people want: positive or negative; if unknown, positive with a caution
positive_name: null  # what the page calls each label, such as approve and refuse in place of 1 and 0
negative_name: null
min_group_rows: 30  # a smaller group is shown, and left out of the gaps

# The page starts from these. By default a mistake costs 1, but 5 for lending to a bad risk in German Credit.
costs:
  false_positive: null
  false_negative: null
  true_positive: null
  true_negative: null

# Apply a choice in place of making the page. The page prints these commands.
attribute: null  # the sensitive column that it is for, if there are several
repair: null  # write the table, repaired at this level from 0 to 1
input: null  # repair this file's rows, and not the audited ones
fpr: null  # save the thresholds that give every group this false-positive rate
