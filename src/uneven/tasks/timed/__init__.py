"""Tasks whose outcomes lie in time: survival, and labels that change."""
