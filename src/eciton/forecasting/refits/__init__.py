"""Trains finished designs again on other rows."""
