"""Tiled, threaded and distributed evaluation of a distance."""
