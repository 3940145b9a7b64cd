"""The Numba kernel that trains and runs any genome, on 32 series segments in parallel."""
