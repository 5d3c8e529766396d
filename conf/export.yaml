run: null  # a run, or a model that was saved in Python
output: null  # model.onnx for the whole decision; model.txt for trees as one LightGBM file
lam: null  # which model, if the run holds several
notes: false  # true adds the ONNX output note, which is 1 for a row with a text that the file did not recognise
