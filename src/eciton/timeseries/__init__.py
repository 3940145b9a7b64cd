"""Time-series preprocessing, splits, metrics, intervals and the fitted forecast model."""
