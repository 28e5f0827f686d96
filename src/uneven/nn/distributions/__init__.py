"""Likelihoods, mask models and posteriors."""
