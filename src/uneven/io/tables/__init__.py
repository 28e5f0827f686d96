"""Conversion of long and wide tables to observations."""
