"""Supervised models that predict at a time, from the observations up to it alone."""
