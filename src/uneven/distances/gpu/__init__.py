"""GPU implementations of the distances, in float64. Every submodule imports PyTorch."""
