"""Nearest-neighbour estimators and metric learning."""
