"""Reading the WKB that PostGIS writes."""

from collections.abc import Iterable

import numpy as np
from numba import njit, types
from numpy.typing import NDArray

from hexhaven.errors import BadData
from hexhaven.zonal.earth import Floats, Integers

POINT, LINE, SHELL, HOLE = range(4)

_LINESTRING, _POLYGON, _COLLECTION, _POLYHEDRAL_SURFACE, _TRIANGLE = 2, 3, 7, 15, 17


def parse(geometries: Iterable[bytes]) -> tuple[Floats, Integers, Integers, Integers]:
    """Little-endian ISO WKB as paths: points, lines, and each polygon's shell followed by its holes.

    Gives the x and y of every vertex; where each path starts among them, and where the last one ends; the number of
    the geometry that each is from; and each one's kind. Z, M and empty parts are left out.
    """
    points, starts, rows, kinds, complete = _parse(np.frombuffer(b"".join(geometries), np.uint8))
    if not complete:
        raise BadData("a geometry has curves", hint="Read it through a view that calls ST_CurveToLine.")
    return points, starts, rows, kinds


@njit(inline="always")
def _unsigned(data: NDArray[np.uint8], at: int, size: int) -> np.uint64:
    number = np.uint64(0)
    for byte in range(size):
        number |= np.uint64(data[np.uint64(at + byte)]) << np.uint64(8 * byte)
    return number


@njit((types.Array(types.uint8, 1, "C", readonly=True),), cache=True)
def _parse(data: NDArray[np.uint8]) -> tuple[Floats, Integers, Integers, Integers, bool]:
    most = len(data) // 16 + 1
    bits = np.empty((most, 2), np.uint64)
    points = bits.view(np.float64)
    starts, rows, kinds = np.zeros(most, np.int64), np.empty(most, np.int64), np.empty(most, np.int64)
    at = vertices = paths = members_left = 0
    row = -1
    while at < len(data):
        if members_left:
            members_left -= 1
        else:
            row += 1
        code = int(np.int64(_unsigned(data, at + 1, 4)))
        shape, stride = code % 1000, 16 + 8 * ((code // 1000 + 1) // 2)
        at += 5
        parts = 1
        if shape > _COLLECTION and shape < _POLYHEDRAL_SURFACE:
            break
        if shape > _LINESTRING:
            parts = int(np.int64(_unsigned(data, at, 4)))
            at += 4
            if shape != _POLYGON and shape != _TRIANGLE:
                members_left += parts
                continue
        for part in range(parts):
            count = 1
            if shape >= _LINESTRING:
                count = int(np.int64(_unsigned(data, at, 4)))
                at += 4
            for vertex in range(vertices, vertices + count):
                bits[vertex, 0], bits[vertex, 1] = _unsigned(data, at, 8), _unsigned(data, at + 8, 8)
                at += stride
            # An empty point is written as two NaNs.
            if count and not (count == 1 and np.isnan(points[vertices, 0])):
                vertices += count
                rows[paths], kinds[paths] = row, HOLE if part else min(shape - 1, SHELL)
                paths += 1
                starts[paths] = vertices
    return points[:vertices], starts[: paths + 1], rows[:paths], kinds[:paths], at == len(data)
