"""Where the audited decisions come from: a table, a run or new batches, all in one shape."""
