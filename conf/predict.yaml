run: null  # a run folder, or a saved Predictor
input: null  # a table of new rows or, for a model of pictures, a folder of them
output: null  # the CSV or Parquet file to write; by default, output_dir/predictions/<input's name>.csv
lam: null  # which model, if the run holds several
keep: []  # columns of the input to copy into the output, such as an id
reasons: 0  # for each refused row, give up to this many reasons: the columns that held it back most
thresholds: null  # thresholds by group, saved from an audit; alone, they use the model saved with them
score: null  # with thresholds and no run: the input's column of scores from another model
sheet: null  # which sheet of a workbook
decimal: null  # '.' or ',', for a file whose numbers are ambiguous
header: null  # the row that names the columns, from 1; by default the first full one
max_blank: 0.5  # refuse a column whose share of blanks is this much higher than in training
allow: []  # columns to score though they seem lost, or of another type or unit than in training
device: auto  # cpu or gpu, for a network; auto takes a GPU for pictures and text
output_dir: outputs
