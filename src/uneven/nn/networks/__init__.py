"""Encoders, decoders and complete networks."""
