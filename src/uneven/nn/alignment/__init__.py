"""Differentiable alignment distances."""
