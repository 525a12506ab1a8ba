"""A transmission matrix from intensity frames, with no reference arm."""
