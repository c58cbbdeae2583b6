"""The zonal functions: each streams a source through the kernels. They only read, and importing them loads Numba."""
