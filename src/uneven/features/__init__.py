"""Fixed-length features of series."""
