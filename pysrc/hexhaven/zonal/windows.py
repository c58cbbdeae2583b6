"""Placing pixels on the ground.

Which other pixels share a window depends on how the source is tiled and on the cells asked for. So nothing here is
measured from a window's own corners: positions count from the origin of the coordinate system.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hexhaven.errors import BadData
from hexhaven.zonal import earth, pixels, totals
from hexhaven.zonal.earth import Floats, Integers

_LONGEST_SIDE_M = 1_000_000
# A wider cell is cut at the window's edge, as the projection may not reach all of it.
_WIDEST_MARGIN_M, _WIDEST_MARGIN_PIXELS = 25_000, 4096
# A pixel's size on the ground is measured at knots this far apart, and interpolated between them.
_KNOT_PIXELS, _KNOT_RANGE_M = 128, (4000, 16_000)
_KNOTS_WITHIN = 17
_NUDGE = 0.05
_OUTLINE_STEPS = 32
_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
# Tiles' corners differ by rounding, which is far less than one of these parts of a pixel.
_PIXEL_PARTS = 1 << 24


@dataclass(frozen=True)
class Projection:
    """A coordinate system, as two functions on rows of x and y."""

    to_degrees: Callable[[Floats], Floats]
    from_degrees: Callable[[Floats], Floats]
    geographic: bool


@dataclass(frozen=True)
class Window:
    """Pixels, with a rim one pixel wide that belongs to the neighbours. Pairs are of a column and a row."""

    rimmed: Floats
    axes: Floats  # x and y of a step to the next column, and to the next row
    origin: Floats  # the corner inside the rim, in such steps from x = 0, y = 0
    projection: Projection
    cell_m: float  # how wide the cells are; or 0, to look no further than the pixels

    @property
    def values(self) -> Floats:
        return self.rimmed[1:-1, 1:-1]

    @property
    def _size(self) -> Integers:
        return np.array(self.values.shape[::-1])

    @property
    def _rough_pixel_m(self) -> Floats:
        return np.hypot(*self.axes.T) * (earth.DEGREE_M if self.projection.geographic else 1)

    def parts(self) -> Iterator["Window"]:
        """Those that hold data, each small enough to be nearly flat."""
        width, height = np.clip(_LONGEST_SIDE_M / self._rough_pixel_m, 1, 1e6).astype(int)
        origin = np.rint(self.origin * _PIXEL_PARTS) / _PIXEL_PARTS
        for top in range(0, self.values.shape[0], height):
            for left in range(0, self.values.shape[1], width):
                gaps = np.isnan(self.values[top : top + height, left : left + width])
                rows, columns = top + np.flatnonzero(~gaps.all(axis=1)), left + np.flatnonzero(~gaps.all(axis=0))
                if len(rows):
                    rimmed = self.rimmed[rows[0] : rows[-1] + 3, columns[0] : columns[-1] + 3]
                    yield replace(self, rimmed=rimmed, origin=origin + np.array([columns[0], rows[0]]))

    def _coordinates(self, positions: Floats, pole: float = 90) -> Floats:
        coordinates = (positions + self.origin) @ self.axes
        if self.projection.geographic:
            coordinates[:, 1] = coordinates[:, 1].clip(-pole, pole)
        return coordinates

    def _degrees(self, coordinates: Floats) -> Floats:
        degrees = self.projection.to_degrees(coordinates)
        if not np.isfinite(degrees).all():
            raise _at_the_edge()
        return degrees

    def _forms(self, positions: Floats) -> Floats:
        """The first fundamental form (E, F, G) of a step in pixels, at each position."""
        centres = self._coordinates(positions, 90 - np.abs(self.axes[:, 1]).sum() / 2)
        nudged = centres + _NUDGE * np.vstack([self.axes, -self.axes])[:, None]
        ground = earth.metres(earth.vectors(self._degrees(nudged.reshape(-1, 2))))
        across, along = np.subtract(*ground.reshape(2, 2, -1, 3)) / (2 * _NUDGE)
        return np.stack([np.vecdot(across, across), np.vecdot(across, along), np.vecdot(along, along)], axis=-1)

    @cached_property
    def margins(self) -> Integers:
        """How many columns and rows a cell with one of these pixels may reach beyond them."""
        x, y = (self.origin + self._size / 2) @ self.axes
        if self.projection.geographic and (abs(x) > 361 or abs(y) > 91):
            raise BadData(
                f"the raster lies at x = {x:g}, y = {y:g}, which is not a longitude and latitude",
                hint="Give it its true coordinate system with UpdateRasterSRID.",
            )
        # Round a pole, a cell's edges are far from straight in degrees, so they are best cut short.
        polar = self.projection.geographic and np.abs(self._coordinates(_SQUARE * self._size)[:, 1]).max() > 89
        if polar or not 0 < self.cell_m <= _WIDEST_MARGIN_M:
            return np.zeros(2, np.int64)
        e, f, g = self._forms(_SQUARE * (self._size - 1) + 0.5).T
        per_m = np.sqrt([g, e] / (e * g - f * f)).max(axis=1)
        widest = np.minimum(_WIDEST_MARGIN_PIXELS, _LONGEST_SIDE_M / self._rough_pixel_m)
        return np.ceil(np.fmin(self.cell_m * per_m, widest)).astype(np.int64)

    @cached_property
    def _border(self) -> Floats:
        """Coordinates round the margins, a little outside them so that straight lines between cut nothing off."""
        margins = self.margins + 1e-3 * self._size.max()
        square = _SQUARE * (self._size + 2 * margins) - margins
        sides = np.linspace(square[:-1], square[1:], _OUTLINE_STEPS, endpoint=False, axis=1)
        return self._coordinates(np.vstack([*sides, square[:1]]))

    @cached_property
    def outline(self) -> Floats:
        """A ring of longitudes and latitudes round the pixels and their cells."""
        return self._degrees(self._border)

    @cached_property
    def _circumference(self) -> float:
        """How far x jumps at the map's edge, if the raster reaches it."""
        if self.projection.geographic:
            return 360.0
        slips = np.abs(self.projection.from_degrees(self.outline) - self._border).max(axis=1)
        jumps = slips[slips > 1000]
        if len(jumps) and np.ptp(jumps) > 1:
            raise _at_the_edge()
        return float(jumps.max(initial=0))

    def place(self) -> "Window":
        """Itself, once all that the projection may refuse has been asked of it."""
        _ = self.row_areas, self.outline, self._circumference
        return self

    def positions(self, degrees: Floats) -> Floats:
        """Longitudes and latitudes near the raster, as columns and rows."""
        # Three cells meet at most vertices, and PROJ is slow.
        same, firsts = totals.groups(*np.ascontiguousarray(degrees.T).view(np.int64))
        coordinates = np.array(self.projection.from_degrees(degrees.take(firsts, axis=0)))
        if self._circumference:
            turns = np.rint((coordinates[:, 0] - self._border[:, 0].mean()) / self._circumference)
            coordinates[:, 0] -= self._circumference * turns
        return (coordinates @ np.linalg.inv(self.axes) - self.origin).take(same, axis=0)

    @cached_property
    def _knots(self) -> list[Floats]:
        """Their columns and their rows, across the pixels and the margins."""
        if not self.cell_m:
            return [np.linspace(0, max(size - 1, 1e-3), _KNOTS_WITHIN) for size in self._size]
        steps = np.ceil(np.clip(_KNOT_PIXELS, *np.outer(_KNOT_RANGE_M, 1 / self._rough_pixel_m)))
        firsts = -self.margins - (np.floor(self.origin) - self.margins) % steps
        counts = np.ceil((self._size + self.margins - 1 - firsts) / steps).clip(1) + 1
        return [first + step * np.arange(count) for first, step, count in zip(firsts, steps, counts, strict=True)]

    @cached_property
    def _metric(self) -> Floats:
        """The form at the knots' columns, in every row from the top of the margin."""
        centres = np.stack(np.meshgrid(*self._knots), axis=-1) + 0.5
        form = self._forms(centres.reshape(-1, 2)).reshape(len(centres), -1, 3)
        rows = np.arange(-self.margins[1], self._size[1] + self.margins[1])
        first, step = self._knots[1][0], self._knots[1][1] - self._knots[1][0]
        before = np.minimum((rows - first) // step, len(form) - 2).astype(int)
        towards = (rows - first - before * step) / step
        return form[before] + towards[:, None, None] * np.diff(form, axis=0)[before]

    @cached_property
    def row_areas(self) -> Floats:
        """At each of the knots' columns, a pixel's square metres in every row from the top of the margin."""
        e, f, g = self._metric.T
        return np.ascontiguousarray(np.sqrt(e * g - f * f))

    def nearest_knots(self, corners: Floats, starts: Integers) -> Integers:
        """For each polygon, the number of the knots' column that is nearest its middle."""
        x = np.ascontiguousarray(corners[:, 0])
        middles = (np.minimum.reduceat(x, starts[:-1]) + np.maximum.reduceat(x, starts[:-1])) / 2
        return np.searchsorted((self._knots[0][1:] + self._knots[0][:-1]) / 2, middles)

    def slopes_deg(self) -> Floats:
        """The slope at each pixel, taking values as heights in metres."""
        slopes = pixels.gradients(np.ascontiguousarray(self.rimmed), self._metric[self.margins[1] :], self._knots[0])
        return np.multiply(np.arctan(slopes, out=slopes), 180 / np.pi, out=slopes)


def _at_the_edge() -> BadData:
    return BadData("the raster has data at the edge of its map", hint="Reproject it with ST_Transform.")
