"""Linear and naive baselines, and the input priors that a search starts from."""
