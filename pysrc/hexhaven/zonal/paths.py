"""Geometries as flat arrays, and their pieces in each cell."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hexhaven.errors import BadData
from hexhaven.zonal import clipping, earth, lattice, measuring, tracing, walking, wkb
from hexhaven.zonal.earth import Floats, Integers

_WIDEST_DEGREES = 90
_MOST_TRACED = 500_000


class Pieces(NamedTuple):
    rows: Integers
    keys: Integers
    sizes: Floats  # 1 for a point, metres for a line, square metres for a polygon
    vertices: Floats = np.empty((0, 3))  # of their outlines, if asked for
    starts: Integers = np.zeros(1, np.int64)


@dataclass(frozen=True)
class Paths:
    """What `wkb.parse` gives, in degrees."""

    points: Floats
    starts: Integers
    rows: Integers
    kinds: Integers

    @classmethod
    def read(cls, geometries: Iterable[bytes]) -> "Paths":
        paths = cls(*wkb.parse(geometries))
        longitude, latitude = (np.abs(axis).max(initial=0) for axis in paths.points.T)
        if not (longitude <= 360 and latitude <= 90):
            x, y = paths.points[(np.abs(paths.points) <= [360, 90]).all(axis=1).argmin()]
            raise BadData(
                f"x = {x:g}, y = {y:g} is not a longitude and latitude",
                hint="The axes look swapped: x is the longitude. ST_FlipCoordinates swaps them back."
                if abs(x) <= 90 and abs(y) <= 180
                else "Give the column its true coordinate system with UpdateGeometrySRID.",
            )
        return paths.unwrapped()

    @classmethod
    def dots(cls, points: Floats, rows: Integers) -> "Paths":
        return cls(points, np.arange(len(rows) + 1), rows, np.full(len(rows), wkb.POINT))

    @classmethod
    def ring(cls, points: Floats) -> "Paths":
        return cls(points, np.array([0, len(points)]), np.array([0]), np.array([wkb.SHELL])).unwrapped()

    @cached_property
    def places(self) -> Floats:
        return earth.vectors(self.points)

    @cached_property
    def _signed_sizes(self) -> Floats:
        return measuring.measure(self.places, self.starts, self.kinds)

    @property
    def sizes(self) -> Floats:
        """Each path's count, length or area; a hole's is negative."""
        return np.abs(self._signed_sizes) * np.where(self.kinds == wkb.HOLE, -1, 1)

    @cached_property
    def dimensions(self) -> Integers:
        return np.minimum(self.kinds, wkb.SHELL)

    def only(self, wanted: NDArray[np.bool_]) -> "Paths":
        if wanted.all():
            return self
        if not wanted.any():
            return Paths(self.points[:0], self.starts[:1], self.rows[:0], self.kinds[:0])
        counts = np.diff(self.starts)
        starts = np.concatenate([[0], np.cumsum(counts[wanted])])
        return Paths(self.points[wanted.repeat(counts)], starts, self.rows[wanted], self.kinds[wanted])

    def principal(self) -> "Paths":
        """Each row's polygons; or its lines, if it has no polygons; or else its points."""
        highest = np.zeros(self.rows.max(initial=0) + 1, np.int64)
        np.maximum.at(highest, self.rows, self.dimensions)
        return self.only(self.dimensions == highest[self.rows])

    def unwrapped(self) -> "Paths":
        """With longitudes that run on past 180 where an edge crosses that meridian, as geography would have it."""
        longitudes = self.points[:, 0]
        if not len(longitudes) or np.ptp(longitudes) <= 180:
            return self
        jumps = np.diff(longitudes, prepend=longitudes[0])
        turns = np.cumsum(np.where(np.abs(jumps) == 360, 0, np.rint(jumps / 360)))
        turns -= turns[self.starts[:-1]].repeat(np.diff(self.starts))
        return replace(self, points=self.points - np.outer(turns, [360, 0]))

    def in_parts(self, longest_m: float) -> Iterator["Paths"]:
        """Whole rows, few enough at a time to be traced in bounded memory, however long their edges are."""
        if len(self.points) == len(self.rows):
            yield self
            return
        firsts = tracing.positions(np.ascontiguousarray(self.points), self.starts, longest_m / earth.DEGREE_M, False)
        parts = np.cumsum(np.bincount(self.rows, np.diff(firsts[self.starts]))) // _MOST_TRACED
        for part in np.unique(parts[self.rows]) if parts[-1] else [0]:
            yield self.only(parts[self.rows] == part)

    def traced(self, longest_m: float) -> "Paths":
        """With edges so short that great circles follow them. Every polygon then lies within a hemisphere."""
        if len(self.points) == len(self.rows):
            return self
        paths = self._in_octants() if max(map(np.ptp, self.points.T)) > _WIDEST_DEGREES else self
        return Paths(*tracing.densify(paths.points, paths.starts, longest_m / earth.DEGREE_M), paths.rows, paths.kinds)

    def _in_octants(self) -> "Paths":
        firsts = self.starts[:-1]
        spans = np.maximum.reduceat(self.points, firsts) - np.minimum.reduceat(self.points, firsts)
        shells = np.flatnonzero((self.kinds == wkb.SHELL) & (spans.max(axis=1) > _WIDEST_DEGREES))
        polygon = np.cumsum(self.kinds != wkb.HOLE)
        rest = self.only(~np.isin(polygon, polygon[shells]))
        points, counts, rows, kinds = [rest.points], [np.diff(rest.starts)], [rest.rows], [rest.kinds]
        for shell, west, south in product(shells, range(-180, 180, _WIDEST_DEGREES), (-90, 0)):
            for ring, turn in product(np.flatnonzero(polygon == polygon[shell]), (-360, 0, 360)):
                part = _in_octant(self.points[self.starts[ring] : self.starts[ring + 1]], west + turn, south)
                if len(part):
                    points.append(part)
                    counts.append(np.array([len(part)]))
                    rows.append(self.rows[[ring]])
                    kinds.append(self.kinds[[ring]])
        starts = np.concatenate([[0], np.cumsum(np.concatenate(counts))])
        return Paths(np.vstack(points), starts, np.concatenate(rows), np.concatenate(kinds))

    def centroids(self) -> "Paths":
        """Points as they are, and for each other row the centroid that PostGIS gives."""
        if len(self.points) == len(self.rows):
            return self
        paths = self.principal()
        points, rest = paths.only(paths.kinds == wkb.POINT), paths.only(paths.kinds != wkb.POINT)
        rows, centres = rest._centres()
        return Paths.dots(np.vstack([points.points, centres]), np.concatenate([points.rows, rows]))

    def _centres(self) -> tuple[Integers, Floats]:
        firsts, counts = self.starts[:-1], np.diff(self.starts)
        origins, rings = self.points[firsts], self.kinds >= wkb.SHELL
        x, y = np.ascontiguousarray((self.points - origins.repeat(counts, axis=0)).T)
        next_x, next_y = np.roll(x, -1), np.roll(y, -1)
        edges = x * next_y - y * next_x
        if not rings.all():
            edges = np.where(rings.repeat(counts), edges, np.hypot(next_x - x, next_y - y))
        edges[self.starts[1:] - 1] = 0
        totals = np.add.reduceat(edges, firsts)
        moments = np.column_stack([np.add.reduceat(edges * pair, firsts) for pair in (x + next_x, y + next_y)])
        # A path with no length or area stands at its first vertex.
        centres = origins + moments / np.where(totals == 0, np.inf, totals * np.where(rings, 3, 2))[:, None]
        weights = np.where(self.kinds == wkb.HOLE, -np.abs(totals), np.abs(totals) + 1e-30)
        rows, first, row = np.unique(self.rows, return_index=True, return_inverse=True)
        offsets = (centres - centres[first][row] + 180) % 360 - 180
        sums = np.column_stack([np.bincount(row, weights * axis, len(rows)) for axis in offsets.T])
        return rows, centres[first] + sums / np.maximum(np.bincount(row, weights, len(rows)), 1e-30)[:, None]

    def cut(
        self, resolution: int, fence: Floats | None = None, *, size: float = 1, outlines: bool = False
    ) -> Iterator[Pieces]:
        """The pieces of traced paths, in chunks. Polygons are cut down to the fence, and cells shrunk to `size`."""
        frames = lattice.frames(resolution)
        points, lines, polygons = (self.only(self.dimensions == kind) for kind in (wkb.POINT, wkb.LINE, wkb.SHELL))
        if len(points.rows):
            yield Pieces(points.rows, walking.locate(points.places, frames, lattice.SIDES), np.ones(len(points.rows)))
        if len(lines.rows):
            for paths, keys, lengths in walking.cut_lines(lines.places, lines.starts, frames, lattice.SIDES):
                yield Pieces(lines.rows[paths], keys, lengths)
        if len(polygons.rows):
            sides = lattice.SIDES if fence is None else np.hstack([lattice.SIDES, np.tile(fence, (len(frames), 1, 1))])
            for shells, keys, areas, vertices, starts in clipping.cut_polygons(
                polygons.places, polygons.starts, polygons.kinds, polygons._signed_sizes, frames, sides, size, outlines
            ):
                yield Pieces(polygons.rows[shells], keys, areas, vertices, starts)


def _in_octant(ring: Floats, west: float, south: float) -> Floats:
    if ring[0, 0] != ring[-1, 0]:
        pole = np.copysign(90, ring[:, 1].mean())
        ring = np.vstack([ring, [ring[-1, 0], pole], [ring[0, 0], pole]])
    part = np.column_stack([ring, np.ones(len(ring))])
    for plane in (1, 0, -west), (-1, 0, west + _WIDEST_DEGREES), (0, 1, -south), (0, -1, south + 90):
        work = np.tile(part, (3, 1))
        part = work[slice(*clipping.clip(work, 0, len(part), len(part), *plane))]
    if len(part) < 3 or np.ptp(part[:, :2], axis=0).min() < 1e-12:
        return np.empty((0, 2))
    return np.vstack([part, part[:1]])[:, :2]
