"""`read`, `read_batches` and the reader of each format."""
