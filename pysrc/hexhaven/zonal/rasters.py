"""Rasters as arrays: reading PostGIS's tiles, and placing their pixels on the ground."""

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hexhaven.errors import BadData, InvalidArgument
from hexhaven.zonal import earth, pixels, totals
from hexhaven.zonal.earth import Floats

_HEADER = struct.Struct("<BHH6diHH")
_PIXEL_TYPES = ("u1", "u1", "u1", "i1", "u1", "<i2", "<u2", "<i4", "<u4", "<f2", "<f4", "<f8")
_OUT_OF_DATABASE, _HAS_NODATA, _ALL_NODATA = 0x80, 0x40, 0x20
_USUAL_NODATA = (-9999, -32767, -32768, -99999, -999999)
_LONGEST_SIDE_M = 1_000_000
_KNOTS = 17
_OUTLINE_STEPS = 32


def read_tile(data: bytes, bands: Sequence[int]) -> tuple[Floats, list[Floats]]:
    """From a raster's WKB, the matrix that takes (column, row, 1) to x and y, and some bands with NaN for no data."""
    _, _, count, scale_x, scale_y, x, y, skew_x, skew_y, _, width, height = _HEADER.unpack_from(data)
    if missing := [band for band in bands if not 1 <= band <= count]:
        raise InvalidArgument(f"the raster has no band {missing[0]}", hint=f"Its bands are numbered 1 to {count}.")
    found, at = {}, _HEADER.size
    for band in range(1, max(bands) + 1):
        flags = data[at]
        if flags & _OUT_OF_DATABASE:
            raise BadData("the raster's pixels are in a file outside the database", hint="Load it without -R.")
        stored = np.frombuffer(data, _PIXEL_TYPES[flags & 15], 1 + width * height, at + 1)
        at += 1 + stored.nbytes
        if flags & _ALL_NODATA:
            found[band] = np.full((height, width), np.nan)
        elif band in bands:
            found[band] = _with_gaps(stored[1:], stored[0] if flags & _HAS_NODATA else None).reshape(height, width)
    return np.array([[scale_x, skew_y], [skew_x, scale_y], [x, y]]), [found[band] for band in bands]


def _with_gaps(stored: np.ndarray, nodata: np.number | None) -> Floats:
    values = stored.astype(np.float64)
    gaps = np.isinf(stored) if nodata is None else np.isinf(stored) | (stored == nodata)
    values[gaps] = np.nan
    lowest = np.fmin.reduce(values)
    if lowest < -1e30 or (nodata is None and lowest in _USUAL_NODATA):
        raise BadData(
            f"the raster holds {lowest:g}, which would be read as a negative count or height",
            detail="That usually means no data, but it is not the band's nodata value.",
            hint=f"Tag it with ST_SetBandNoDataValue(rast, {lowest:g}).",
        )
    return values


@dataclass(frozen=True)
class Projection:
    """A coordinate system, as two functions on rows of x and y."""

    to_degrees: Callable[[Floats], Floats]
    from_degrees: Callable[[Floats], Floats]
    geographic: bool


@dataclass(frozen=True)
class Raster:
    """Pixels, with a rim one pixel wide that belongs to the neighbours."""

    rimmed: Floats
    affine: Floats  # takes (column, row, 1) to x and y, counting from inside the rim
    projection: Projection

    @property
    def values(self) -> Floats:
        return self.rimmed[1:-1, 1:-1]

    def windows(self) -> Iterator["Raster"]:
        """The parts that hold data, each small enough to be nearly flat."""
        pixel_m = np.hypot(*self.affine[:2].T) * (earth.DEGREE_M if self.projection.geographic else 1)
        width, height = np.clip(_LONGEST_SIDE_M / pixel_m, 1, 1e6).astype(int)
        for top in range(0, self.values.shape[0], height):
            for left in range(0, self.values.shape[1], width):
                gaps = np.isnan(self.values[top : top + height, left : left + width])
                rows, columns = top + np.flatnonzero(~gaps.all(axis=1)), left + np.flatnonzero(~gaps.all(axis=0))
                if len(rows):
                    affine = np.vstack([self.affine[:2], np.array([columns[0], rows[0], 1]) @ self.affine])
                    rimmed = self.rimmed[rows[0] : rows[-1] + 3, columns[0] : columns[-1] + 3]
                    yield Raster(rimmed, affine, self.projection)

    def _coordinates(self, positions: Floats) -> Floats:
        coordinates = positions @ self.affine[:2] + self.affine[2]
        if self.projection.geographic:
            coordinates[:, 1] = coordinates[:, 1].clip(-90, 90)
        return coordinates

    @cached_property
    def _border(self) -> Floats:
        """Coordinates round the raster, a little outside it so that straight lines between them cut nothing off."""
        size = np.array(self.values.shape[::-1])
        margin = 1e-3 * size.max()
        square = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * (size + 2 * margin) - margin
        sides = np.linspace(square[:-1], square[1:], _OUTLINE_STEPS, endpoint=False, axis=1)
        return self._coordinates(np.vstack([*sides, square[:1]]))

    @cached_property
    def outline(self) -> Floats:
        """A ring of longitudes and latitudes round the raster."""
        if self.projection.geographic:
            x, y = np.array([self.values.shape[1] / 2, self.values.shape[0] / 2, 1]) @ self.affine
            if abs(x) > 361 or abs(y) > 91:
                raise BadData(
                    f"the raster lies at x = {x:g}, y = {y:g}, which is not a longitude and latitude",
                    hint="Give it its true coordinate system with UpdateRasterSRID.",
                )
        return self.projection.to_degrees(self._border)

    @cached_property
    def _circumference(self) -> float:
        """How far x jumps at the map's edge, if the raster reaches it."""
        if self.projection.geographic:
            return 360.0
        slips = np.abs(self.projection.from_degrees(self.outline) - self._border).max(axis=1)
        jumps = slips[slips > 1000]
        if len(jumps) and np.ptp(jumps) > 1:
            raise BadData("the raster has data at the edge of its map", hint="Reproject it with ST_Transform.")
        return float(jumps.max(initial=0))

    def positions(self, degrees: Floats) -> Floats:
        """Longitudes and latitudes near the raster, as columns and rows."""
        # Three cells meet at most vertices, and PROJ is slow.
        same, firsts = totals.groups(*np.rint(degrees.T * 1e11).astype(np.int64, order="C"))
        offsets = self.projection.from_degrees(degrees.take(firsts, axis=0)) - self.affine[2]
        if self._circumference:
            middle = self._border[:, 0].mean() - self.affine[2, 0]
            offsets[:, 0] -= self._circumference * np.rint((offsets[:, 0] - middle) / self._circumference)
        return (offsets @ np.linalg.inv(self.affine[:2])).take(same, axis=0)

    @cached_property
    def _metric(self) -> Floats:
        """The first fundamental form (E, F, G) of a step in pixels, at a few columns of every row."""
        height, width = self.values.shape
        knots = np.stack(np.meshgrid(*(np.linspace(0.5, n - 0.5, _KNOTS) for n in (width, height))), axis=-1)
        nudged = knots + np.array([[0.05, 0], [-0.05, 0], [0, 0.05], [0, -0.05]])[:, None, None]
        ground = earth.metres(earth.vectors(self.projection.to_degrees(self._coordinates(nudged.reshape(-1, 2)))))
        right, left, down, up = ground.reshape(4, _KNOTS, _KNOTS, 3)
        across, along = (right - left) / 0.1, (down - up) / 0.1
        form = np.stack([np.vecdot(across, across), np.vecdot(across, along), np.vecdot(along, along)], axis=-1)
        before, towards = _between_knots(height).T
        before = before.astype(int)
        return form[before] + towards[:, None, None] * (form[before + 1] - form[before])

    def row_areas(self) -> Floats:
        """A pixel's ground area in each row, in square metres."""
        e, f, g = self._metric.T
        return np.sqrt(e * g - f * f).mean(axis=0)

    def slopes_deg(self) -> Floats:
        """The slope at each pixel, taking values as heights in metres."""
        rimmed = np.ascontiguousarray(self.rimmed)
        slopes = pixels.gradients(rimmed, np.ascontiguousarray(self._metric), _between_knots(self.values.shape[1]))
        return np.multiply(np.arctan(slopes, out=slopes), 180 / np.pi, out=slopes)


def _between_knots(count: int) -> Floats:
    at = np.linspace(0, _KNOTS - 1, count)
    before = np.minimum(np.floor(at), _KNOTS - 2)
    return np.column_stack([before, at - before])


def ndvi(red: Floats, near_infrared: Floats) -> Floats:
    """Reflectance cannot be below zero, though corrected images have such pixels over water and shadow."""
    red, near_infrared = np.maximum(red, 0), np.maximum(near_infrared, 0)
    with np.errstate(invalid="ignore"):
        return (near_infrared - red) / (near_infrared + red)
