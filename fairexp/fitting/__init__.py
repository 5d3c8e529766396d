"""One path from a data set to a Predictor: the command line, the library and the audit all take it."""
