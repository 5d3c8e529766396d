"""The one path from a data set to a Predictor, which the command line, the library and the audit all use."""
