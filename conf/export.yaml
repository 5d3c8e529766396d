run: null  # a run, or a model that was saved in Python
output: null  # model.onnx for the whole decision; model.txt for trees as one LightGBM file; card.csv for a scorecard's points
lam: null  # which model, if the run holds several
notes: false  # true adds the ONNX output note, which is 1 for a row with a text that the file did not recognise
reasons: 0  # for a linear model or a scorecard: add this many reasons for a refusal as ONNX outputs
