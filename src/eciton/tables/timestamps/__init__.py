"""Timestamp columns: their detection, formats, frequency and order."""
