"""Hexhaven beside its peers. `make bench` runs them all, and `python -m benchmarks zonal` runs one."""
