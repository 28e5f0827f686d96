"""Scores, cross-validation and intervals."""
