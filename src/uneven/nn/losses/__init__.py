"""Public loss modules."""
