"""Attributions, reasons and channel importance of the supervised models."""
