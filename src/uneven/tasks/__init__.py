"""Prediction tasks, their metrics, and splits."""
