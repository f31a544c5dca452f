"""Decision trees on arrays: binning, variable selection, split search, growing and prediction."""
