run: null  # a run, or a model that was saved in Python
output: null  # model.onnx for the whole decision; model.txt for trees as one LightGBM file
lam: null  # which model, if the run holds several
