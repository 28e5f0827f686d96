"""Supervised estimators."""
