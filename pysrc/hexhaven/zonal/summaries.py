"""Each cell's part of a raster."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from hexhaven.errors import TooLarge
from hexhaven.zonal import earth, lattice, pixels
from hexhaven.zonal.earth import Floats, Integers
from hexhaven.zonal.paths import Paths
from hexhaven.zonal.shapes import Target
from hexhaven.zonal.totals import Totals
from hexhaven.zonal.tracing import densify
from hexhaven.zonal.windows import Window

MOST_CLASSES = 256


def statistics(
    window: Window, target: Target, grids: Mapping[int, Floats], zones: Paths | None = None
) -> Iterator[Totals]:
    """Figures: `size`, the area with data; `total`; `moment` and `moment2`, by area; `min` and `max`.

    `grids` has arrays of the window's shape, by class number. With traced `zones`, cells are split between those, and
    the zone's row is added to that number.
    """
    for numbers, keys, found, to_ground in _cover(window, target, grids, zones, 0):
        figures = {
            "size": found[:, pixels.GROUND] * to_ground,
            "total": found[:, pixels.SUM],
            "moment": found[:, pixels.MOMENT] * to_ground,
            "moment2": found[:, pixels.MOMENT2] * to_ground,
            "min": found[:, pixels.MIN],
            "max": found[:, pixels.MAX],
        }
        yield Totals(keys, numbers, figures)


def class_areas(window: Window, target: Target, number: Callable[[float], int]) -> Iterator[Totals]:
    """Figure: `size`, the area of each pixel value. `number` gives a value its class number."""
    gaps = np.isnan(window.values)
    values = np.unique(window.values[~gaps])
    if len(values) > MOST_CLASSES:
        raise TooLarge(
            f"the raster has more than {MOST_CLASSES} different values",
            hint="Group them into classes with ST_Reclass, or summarise them with hex_raster_stats.",
        )
    numbers = np.array([number(value) for value in values.tolist()])
    coded = np.where(gaps, np.nan, np.searchsorted(values, window.values))
    for _, keys, found, to_ground in _cover(window, target, {0: coded}, None, len(values)):
        piece, code = np.nonzero(found[:, pixels.CLASSES :])
        yield Totals(keys[piece], numbers[code], {"size": found[piece, pixels.CLASSES + code] * to_ground[piece]})


def _cover(
    window: Window, target: Target, grids: Mapping[int, Floats], zones: Paths | None, classes: int
) -> Iterator[tuple[Integers, Integers, Floats, Floats]]:
    """For the pieces with data: class, key, what `pixels.cover` found, and the factor that makes its areas exact."""
    footprint = target.traced(Paths.ring(window.outline))
    fence = target.fence if zones is None else earth.fence(footprint.places)
    longest = lattice.longest_edge_m(target.resolution) / earth.MEAN_RADIUS_M
    grids = {number: np.ascontiguousarray(grid) for number, grid in grids.items()}
    for pieces in (zones or footprint).cut(target.resolution, fence, outlines=True):
        if not len(pieces.keys):
            continue
        vertices, starts = densify(pieces.vertices, pieces.starts, longest, close=True)
        corners = window.positions(earth.degrees(vertices))
        knots = window.nearest_knots(corners, starts)
        wholes = pixels.ground_areas(window.row_areas, knots, corners, starts, -window.margins[1])
        for number, grid in grids.items():
            found = pixels.cover(grid, window.row_areas[:, window.margins[1] :], knots, corners, starts, classes)
            some = found[:, pixels.GROUND] > 0
            yield pieces.rows[some] + number, pieces.keys[some], found[some], pieces.sizes[some] / wholes[some]
