"""Doing tasks on Dask workers, which read from PostgreSQL, run the kernels and models, and send the figures back."""
