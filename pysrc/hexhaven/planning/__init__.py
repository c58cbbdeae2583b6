"""Walking distances, capacity and the choice of new sites. Arrays in, arrays out."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.integer]
Mask = NDArray[np.bool_]

# Fewer people than this are rounding error.
NOBODY = 1e-9


def sum_by(group: Indices, values: Floats, groups: int = 0) -> Floats:
    return np.bincount(group, values, groups).astype(float, copy=False)
