"""Each cell's features: the view that computes them, and the table that stores them."""

from hexhaven.pl.features.storing import define, fingerprint, matrix, refresh, stale

__all__ = ["define", "fingerprint", "matrix", "refresh", "stale"]
