"""Data sets in several tables: their specifications, and how they are joined."""
