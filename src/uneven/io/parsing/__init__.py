"""Parsers for delimited text, workbooks, numbers and timestamps."""
