"""Walking distances, capacity and the choice of new sites. Arrays in, arrays out."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.integer]
Mask = NDArray[np.bool_]
Progress = Callable[[str, int, int], None]

# Fewer people than this are rounding error.
NOBODY = 1e-9


def quietly(step: str, done: int, total: int) -> None:
    """The `progress` of a caller who wants none."""


def sum_by(group: Indices, values: Floats, groups: int = 0) -> Floats:
    return np.bincount(group, values, groups).astype(float, copy=False)
