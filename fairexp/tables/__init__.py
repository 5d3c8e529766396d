"""Read, check and encode a table; the data sets that ship with the package."""
