"""The public Python interface. It validates arguments and delegates to the pipelines."""
