"""I-SEA: importance-weighted expected alignment."""
