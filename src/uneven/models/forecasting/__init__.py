"""Forecasts of each channel, with intervals."""
