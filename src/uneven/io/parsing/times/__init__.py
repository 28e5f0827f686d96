"""Parsers for time columns: timestamps, durations, time zones and times in several columns."""
