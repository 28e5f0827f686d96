"""The sections of the report. Each returns tables, figures and notes as plain data."""
