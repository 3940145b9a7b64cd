"""Evaluation on a Dask cluster. Only these modules import Dask."""
