"""Device-specific optimizations of training and inference."""
