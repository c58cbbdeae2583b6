"""Each cell's part of a raster."""

from collections.abc import Callable, Iterator

import numpy as np

from hexhaven.errors import TooLarge
from hexhaven.zonal import earth, lattice, pixels
from hexhaven.zonal.earth import Floats, Integers
from hexhaven.zonal.paths import Paths, densify
from hexhaven.zonal.rasters import Raster
from hexhaven.zonal.shapes import Target
from hexhaven.zonal.totals import Totals

MOST_CLASSES = 256


def statistics(
    window: Raster, target: Target, group: int = 0, *, slope: bool = False, zones: Paths | None = None
) -> Iterator[Totals]:
    """Figures: `size`, the area with data; `total`; `moment` and `moment2`, by area; `min` and `max`.

    Their class is `group`; or with traced `zones`, cells are split between those, and it is the zone's row.
    """
    values = window.slopes_deg() if slope else window.values
    for rows, keys, found, to_ground in _cover(window, values, target, zones, 0):
        figures = {
            "size": found[:, pixels.GROUND] * to_ground,
            "total": found[:, pixels.SUM],
            "moment": found[:, pixels.MOMENT] * to_ground,
            "moment2": found[:, pixels.MOMENT2] * to_ground,
            "min": found[:, pixels.MIN],
            "max": found[:, pixels.MAX],
        }
        yield Totals(keys, rows + group, figures)


def class_areas(window: Raster, target: Target, number: Callable[[float], int]) -> Iterator[Totals]:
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
    for _, keys, found, to_ground in _cover(window, coded, target, None, len(values)):
        piece, code = np.nonzero(found[:, pixels.CLASSES :])
        yield Totals(keys[piece], numbers[code], {"size": found[piece, pixels.CLASSES + code] * to_ground[piece]})


def _cover(
    window: Raster, values: Floats, target: Target, zones: Paths | None, classes: int
) -> Iterator[tuple[Integers, Integers, Floats, Floats]]:
    """For the pieces with data: zone, key, what `pixels.cover` found, and the factor that makes its areas exact."""
    footprint = target.traced(Paths.ring(window.outline))
    fence = target.fence if zones is None else earth.fence(footprint.places)
    longest = lattice.longest_edge_m(target.resolution) / earth.MEAN_RADIUS_M
    values, row_areas = np.ascontiguousarray(values), window.row_areas()
    for pieces in (zones or footprint).cut(target.resolution, fence, outlines=True):
        if len(pieces.keys):
            vertices, starts = densify(pieces.vertices, pieces.starts, longest, close=True)
            found = pixels.cover(values, row_areas, window.positions(earth.degrees(vertices)), starts, classes)
            some = found[:, pixels.PIXELS] > 0
            found = found[some]
            on_raster_m2 = pieces.sizes[some] * found[:, pixels.INSIDE] / found[:, pixels.AREA]
            yield pieces.rows[some], pieces.keys[some], found, on_raster_m2 / found[:, pixels.GROUND_INSIDE]
