"""Scores forecasts beside the baselines, overall and by series."""
