"""Rolling-origin backtests: one search, and then a refit and a forecast at each cutoff."""
