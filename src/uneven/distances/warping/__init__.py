"""DTW, soft-DTW, GAK, and the distances built on them."""
