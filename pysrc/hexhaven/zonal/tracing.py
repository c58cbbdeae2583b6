"""Adding vertices along paths, so that no edge is long."""

import numpy as np
from numba import njit

from hexhaven.zonal.earth import Floats, Integers


def densify(points: Floats, starts: Integers, longest: float, *, close: bool = False) -> tuple[Floats, Integers]:
    """Paths with vertices added, so that no edge spans more than `longest` on any axis."""
    points = np.require(points, requirements=["C", "W"])
    firsts = positions(points, starts, longest, close)
    return (points, starts) if firsts[-1] == len(points) else (_filled(points, starts, firsts), firsts[starts])


@njit("(f8[:, ::1], i8[::1], f8, b1)", cache=True)
def positions(points: Floats, starts: Integers, longest: float, close: bool) -> Integers:
    """Where each vertex is among those that `densify` gives, and then how many those are."""
    firsts = np.zeros(len(points) + 1, np.int64)
    for path in range(len(starts) - 1):
        for n in range(starts[path], starts[path + 1]):
            following, span = n + 1 if n + 1 < starts[path + 1] else starts[path] if close else n, 0.0
            for axis in range(points.shape[1]):
                span = max(span, abs(points[following, axis] - points[n, axis]))
            firsts[n + 1] = firsts[n] + (1 if span <= longest else int(np.ceil(span / longest)))
    return firsts


@njit("(f8[:, ::1], i8[::1], i8[::1])", cache=True)
def _filled(points: Floats, starts: Integers, firsts: Integers) -> Floats:
    filled = np.empty((firsts[-1], points.shape[1]))
    for path in range(len(starts) - 1):
        for n in range(starts[path], starts[path + 1]):
            following, parts = n + 1 if n + 1 < starts[path + 1] else starts[path], firsts[n + 1] - firsts[n]
            for axis in range(points.shape[1]):
                filled[firsts[n], axis] = start = points[n, axis]
                for part in range(1, parts):
                    filled[firsts[n] + part, axis] = start + (points[following, axis] - start) / parts * part
    return filled
