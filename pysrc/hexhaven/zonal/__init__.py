"""Exact zonal statistics on H3 cells. Arrays and WKB in, arrays out."""
