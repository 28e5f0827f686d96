"""The model file: its archive, its declared schema and its migrations."""
