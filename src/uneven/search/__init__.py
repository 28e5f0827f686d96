"""Nearest-neighbour search over stored series."""
