"""Expected alignment and its Legendre factorization."""
