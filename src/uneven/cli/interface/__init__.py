"""Each command's options and help. Its work is loaded only when it runs."""
