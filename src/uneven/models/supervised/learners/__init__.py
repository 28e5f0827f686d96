"""The base learners of the stacked ensemble."""
