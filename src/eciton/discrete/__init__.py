"""Search strategies over fixed-length vectors of categorical choices. They need only NumPy."""
