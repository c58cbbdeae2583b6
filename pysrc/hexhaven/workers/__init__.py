"""Running the zonal kernels on Dask workers, which read from PostgreSQL and send their figures back."""
