"""Calibrates intervals, quantiles and the level-shift correction on held-out rows."""
