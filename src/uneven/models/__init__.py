"""Estimators, composed from the packages below."""
