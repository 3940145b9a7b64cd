"""Scores of forecasts, computed from plain arrays in the units of the data."""
