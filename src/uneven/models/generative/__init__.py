"""Encoder-decoder models that impute, embed and generate."""
