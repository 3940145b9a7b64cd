"""The data that the benchmarks read or generate."""
