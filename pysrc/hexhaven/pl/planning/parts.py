"""What `maps` reads of `hexhaven.pl.parts`."""

from hexhaven.pl.parts import Parts, districts, read

__all__ = ["Parts", "districts", "read"]
