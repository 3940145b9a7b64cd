"""The row-by-row predictor that streams run and Python exports copy."""
