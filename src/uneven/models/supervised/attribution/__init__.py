"""The decomposition of an ensemble's raw scores by channel and period."""
