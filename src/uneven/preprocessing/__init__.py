"""Scaling, interpolation, windowing and masking of series."""
