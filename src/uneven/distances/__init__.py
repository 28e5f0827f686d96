"""Distances between series, and the tiled engine that evaluates them."""
