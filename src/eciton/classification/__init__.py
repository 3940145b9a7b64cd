"""The image pipeline: search, final training and evaluation."""
