"""The ground distance from places to the nearest of a batch of geometries."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hexhaven.zonal import earth, lattice, wkb
from hexhaven.zonal.earth import Floats, Integers
from hexhaven.zonal.paths import Paths

# A chord this long sinks 5 mm below the ground.
LONGEST_EDGE_M = 500.0

_DOT_M = 0.01
_PLACES_A_STEP = 20_000
_LEAF = 8
_SPREAD_BITS = np.sum([(np.arange(1 << 16) >> bit & 1) << 2 * bit for bit in range(16)], axis=0)


@dataclass(frozen=True)
class Places:
    """The centres of some cells."""

    degrees: Floats
    resolutions: Integers

    @cached_property
    def positions(self) -> Floats:
        return earth.metres(earth.vectors(self.degrees))

    def within(self, polygons: Paths) -> Iterator[tuple[Integers, Integers]]:
        """Which places lie in a traced polygon, and its row. Shrunk to a dot, such a cell still has a piece."""
        for resolution in np.unique(self.resolutions).tolist():
            chosen = np.flatnonzero(self.resolutions == resolution)
            centres = Paths.dots(self.degrees[chosen], chosen)
            # A centre may lie on a face's edge. Its key is that of either side, and polygons are cut on both.
            places, keys, *_ = (np.concatenate(column) for column in zip(*centres.cut(resolution), strict=True))
            order = keys.argsort()
            size = _DOT_M / (lattice.spacing(resolution) * earth.MEAN_RADIUS_M)
            fence = earth.fence(np.vstack([centres.places + 1e-6 * axis for axis in (*np.eye(3), *-np.eye(3))]))
            for pieces in polygons.cut(resolution, fence, size=size):
                at = order[np.searchsorted(keys, pieces.keys, sorter=order) % len(keys)]
                yield places[at[keys[at] == pieces.keys]], pieces.rows[keys[at] == pieces.keys]


class Search:
    """The nearest geometry to each place among all that have been added, no further than `within_m`."""

    def __init__(self, places: Places, within_m: float | None = None) -> None:
        self._places, self._within_m = places, np.inf if within_m is None else within_m
        self._chords_m = np.full(len(places.degrees), self._within_m + 1)
        self.values = np.full(len(places.degrees), np.nan)

    def add(self, paths: Paths, values: Floats, poll: Callable[[], None] = lambda: None) -> None:
        """`values` are by row. `poll` is called between steps, and may raise."""
        paths = paths.traced(LONGEST_EDGE_M)
        if (paths.kinds == wkb.SHELL).any():
            for places, rows in self._places.within(paths.only(paths.kinds >= wkb.SHELL)):
                self._chords_m[places], self.values[places] = 0, values[rows]
                poll()
        vertices, rows = earth.metres(paths.places), paths.rows.repeat(np.diff(paths.starts))
        firsts, ends = _edges(paths)
        boxes = _tree(vertices, firsts, ends)
        for start in range(0, len(self.values), _PLACES_A_STEP):
            part = slice(start, start + _PLACES_A_STEP)
            vertex = _search(boxes, vertices, firsts, ends, self._places.positions[part], self._chords_m[part])
            self.values[part][vertex >= 0] = values[rows[vertex[vertex >= 0]]]
            poll()

    @property
    def distances_m(self) -> Floats:
        return 2 * earth.MEAN_RADIUS_M * np.arcsin(np.minimum(1, self._chords_m / (2 * earth.MEAN_RADIUS_M)))

    @property
    def found(self) -> NDArray[np.bool_]:
        return np.isfinite(self._chords_m) & (self.distances_m <= self._within_m)


def _edges(paths: Paths) -> tuple[Integers, Integers]:
    """The first vertex of each edge, in Morton order, and the vertex that follows each. A point follows itself."""
    ends = np.arange(len(paths.points)) + 1
    ends[paths.starts[1:] - 1] -= 1
    begins = ends != np.arange(len(ends))
    begins[paths.starts[:-1]] = True
    x, y = (_SPREAD_BITS[((v - v.min()) * (65535 / (np.ptp(v) + 1e-9))).astype(int)] for v in paths.points[begins].T)
    return np.sort((x | y << 1) << 31 | np.flatnonzero(begins)) & (1 << 31) - 1, ends


@njit(inline="always")
def _gap2(boxes: Floats, node: int, x: float, y: float, z: float) -> float:
    dx = max(boxes[node, 0] - x, x - boxes[node, 3], 0.0)
    dy = max(boxes[node, 1] - y, y - boxes[node, 4], 0.0)
    dz = max(boxes[node, 2] - z, z - boxes[node, 5], 0.0)
    return dx * dx + dy * dy + dz * dz


@njit("(f8[:, ::1], i8[::1], i8[::1])", cache=True)
def _tree(vertices: Floats, firsts: Integers, ends: Integers) -> Floats:
    """A binary heap of boxes, with a few edges in each leaf."""
    leaves = 1
    while leaves * _LEAF < len(firsts):
        leaves *= 2
    boxes = np.empty((2 * leaves, 6))
    for node in range(2 * leaves - 1, 0, -1):
        for axis in range(3):
            low, high = np.inf, -np.inf
            if node < leaves:
                low = min(boxes[2 * node, axis], boxes[2 * node + 1, axis])
                high = max(boxes[2 * node, axis + 3], boxes[2 * node + 1, axis + 3])
            else:
                for edge in range((node - leaves) * _LEAF, min((node - leaves + 1) * _LEAF, len(firsts))):
                    a, b = vertices[firsts[edge], axis], vertices[ends[firsts[edge]], axis]
                    low, high = min(low, a, b), max(high, a, b)
            boxes[node, axis], boxes[node, axis + 3] = low, high
    return boxes


@njit("(f8[:, ::1], f8[:, ::1], i8[::1], i8[::1], f8[:, ::1], f8[::1])", cache=True, error_model="numpy")
def _search(
    boxes: Floats, vertices: Floats, firsts: Integers, ends: Integers, positions: Floats, chords_m: Floats
) -> Integers:
    """Lower `chords_m` where an edge is nearer, by branch and bound. Gives that edge's first vertex, or -1."""
    leaves = len(boxes) // 2
    found = np.full(len(positions), -1)
    stack, gaps = np.empty(64, np.int64), np.empty(64)
    for n in range(len(positions)):
        x, y, z = positions[n, 0], positions[n, 1], positions[n, 2]
        best = chords_m[n] ** 2
        stack[0], gaps[0], depth = 1, _gap2(boxes, 1, x, y, z), 1
        while depth:
            depth -= 1
            node = stack[depth]
            if gaps[depth] >= best:
                continue
            if node < leaves:
                left, right = _gap2(boxes, 2 * node, x, y, z), _gap2(boxes, 2 * node + 1, x, y, z)
                stack[depth], gaps[depth] = 2 * node + (left < right), max(left, right)
                stack[depth + 1], gaps[depth + 1] = 2 * node + (left >= right), min(left, right)
                depth += 2
                continue
            for edge in range((node - leaves) * _LEAF, min((node - leaves + 1) * _LEAF, len(firsts))):
                a, b = firsts[edge], ends[firsts[edge]]
                px, py, pz = x - vertices[a, 0], y - vertices[a, 1], z - vertices[a, 2]
                dx, dy = vertices[b, 0] - vertices[a, 0], vertices[b, 1] - vertices[a, 1]
                dz = vertices[b, 2] - vertices[a, 2]
                t = min(1.0, max(0.0, (px * dx + py * dy + pz * dz) / (dx * dx + dy * dy + dz * dz + 1e-30)))
                gap = (px - t * dx) ** 2 + (py - t * dy) ** 2 + (pz - t * dz) ** 2
                if gap < best:
                    best, found[n] = gap, a
        if found[n] >= 0:
            chords_m[n] = np.sqrt(best)
    return found
