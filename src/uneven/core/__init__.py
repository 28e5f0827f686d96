"""Exceptions, validation, limits, parallelism, the class registry and persistence."""
