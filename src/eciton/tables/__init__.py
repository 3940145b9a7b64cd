"""Reads tables of time series as users save them."""
