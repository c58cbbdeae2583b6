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
_VERTEX_BITS = 31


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
            [(places, keys, *_)] = centres.cut(resolution)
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
        coded, ends = _edges(np.ascontiguousarray(paths.points), paths.starts)
        vertices, firsts = earth.metres(paths.places), np.sort(coded) & (1 << _VERTEX_BITS) - 1
        boxes = _tree(vertices, firsts, ends)
        for start in range(0, len(self.values), _PLACES_A_STEP):
            part = slice(start, start + _PLACES_A_STEP)
            vertex = _search(boxes, vertices, firsts, ends, self._places.positions[part], self._chords_m[part])
            path = np.searchsorted(paths.starts, vertex[vertex >= 0], side="right") - 1
            self.values[part][vertex >= 0] = values[paths.rows[path]]
            poll()

    @property
    def distances_m(self) -> Floats:
        return 2 * earth.MEAN_RADIUS_M * np.arcsin(np.minimum(1, self._chords_m / (2 * earth.MEAN_RADIUS_M)))

    @property
    def found(self) -> NDArray[np.bool_]:
        return np.isfinite(self._chords_m) & (self.distances_m <= self._within_m)


@njit(inline="always")
def _spread(bits: int) -> int:
    """Sixteen bits, with a zero between each two."""
    bits = (bits | bits << 8) & 0x00FF00FF
    bits = (bits | bits << 4) & 0x0F0F0F0F
    bits = (bits | bits << 2) & 0x33333333
    return (bits | bits << 1) & 0x55555555


@njit("(f8[:, ::1], i8[::1])", cache=True)
def _edges(points: Floats, starts: Integers) -> tuple[Integers, Integers]:
    """Each edge's first vertex, under its Morton code, and the vertex that follows each. A point follows itself."""
    west, east, south, north = np.inf, -np.inf, np.inf, -np.inf
    for x, y in points:
        west, east, south, north = min(west, x), max(east, x), min(south, y), max(north, y)
    across, up = 65535 / (east - west + 1e-9), 65535 / (north - south + 1e-9)
    coded, ends, count = np.empty(len(points), np.int64), np.empty(len(points), np.int64), 0
    for path in range(len(starts) - 1):
        first, last = starts[path], starts[path + 1] - 1
        for n in range(first, max(last, first + 1)):
            code = _spread(int((points[n, 0] - west) * across)) | _spread(int((points[n, 1] - south) * up)) << 1
            coded[count], ends[n] = code << _VERTEX_BITS | n, min(n + 1, last)
            count += 1
    return coded[:count], ends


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
    boxes[leaves:, :3], boxes[leaves:, 3:] = np.inf, -np.inf
    for edge in range(len(firsts)):
        node, a, b = np.uint64(leaves + edge // _LEAF), np.uint64(firsts[edge]), np.uint64(ends[firsts[edge]])
        for axis in range(3):
            boxes[node, axis] = min(boxes[node, axis], min(vertices[a, axis], vertices[b, axis]))
            boxes[node, axis + 3] = max(boxes[node, axis + 3], max(vertices[a, axis], vertices[b, axis]))
    for parent in range(leaves - 1, 0, -1):
        for axis in range(3):
            boxes[parent, axis] = min(boxes[2 * parent, axis], boxes[2 * parent + 1, axis])
            boxes[parent, axis + 3] = max(boxes[2 * parent, axis + 3], boxes[2 * parent + 1, axis + 3])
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
