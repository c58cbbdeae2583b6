"""Each cell's part of a batch of points, lines or polygons."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from hexhaven.errors import BadData
from hexhaven.zonal import lattice
from hexhaven.zonal.earth import Floats, Integers
from hexhaven.zonal.paths import Paths, Pieces
from hexhaven.zonal.totals import Totals

# A polygon or line smaller than this, in square metres or metres, is taken as a point.
_SMALLEST = 1e-3
_MOST_CHUNKS_HELD = 50


@dataclass(frozen=True)
class Batch:
    paths: Paths
    values: Floats  # by row; NaN for none
    classes: Integers  # by row


@dataclass(frozen=True)
class Target:
    """The cells to fill. Those outside the fence may be left out, or be wrong."""

    resolution: int
    fence: Floats | None = None

    def traced(self, paths: Paths) -> Paths:
        return paths.traced(lattice.longest_edge_m(self.resolution))

    def cut(self, traced: Paths) -> Iterator[Pieces]:
        return traced.cut(self.resolution, self.fence)


def count_points(batch: Batch, target: Target, with_values: bool) -> Iterator[Totals]:
    """Figures: `size`, how many; `valued`, how many have a value; and the values' `total`, `min` and `max`.

    The points of one row share its value, and its weight in `valued`.
    """
    points = batch.paths.centroids()
    counts = np.bincount(points.rows)
    for pieces in target.cut(points):
        figures = {"size": pieces.sizes}
        if with_values:
            values = batch.values[pieces.rows]
            known = ~np.isnan(values)
            weights = known / counts[pieces.rows]
            figures |= {"valued": weights, "total": np.where(known, weights * values, 0), "min": values, "max": values}
        yield Totals(pieces.keys, batch.classes[pieces.rows], figures)


def measure(batch: Batch, target: Target, dimension: int) -> Iterator[Totals]:
    """Figure: `size`, the length of the lines (`wkb.LINE`) or the area of the polygons (`wkb.SHELL`)."""
    for pieces in target.cut(target.traced(batch.paths.only(batch.paths.dimensions == dimension))):
        yield Totals(pieces.keys, batch.classes[pieces.rows], {"size": pieces.sizes})


def share_out(
    batch: Batch, target: Target, keep: Callable[[Integers], NDArray[np.bool_]] | None = None
) -> Iterator[Totals]:
    """Each row's value, shared by area; or by length, or among points, if it has no area.

    Figures: `total`, the shares; `size`; `moment`, size times value; and the values' `min` and `max`.
    With `keep`, only the keys that it picks get a share, and between them they get it all.
    """
    paths = target.traced(batch.paths.only(~np.isnan(batch.values[batch.paths.rows])).principal())
    sizes = np.bincount(paths.rows, paths.sizes, len(batch.values)).astype(np.float64)
    tiny = sizes[paths.rows] < _SMALLEST
    parts = [paths.only(~tiny), paths.only(tiny).centroids()]
    sizes = np.where(sizes < _SMALLEST, 1.0, sizes)
    # The two halves of a bow tie may cancel, and pass for a point.
    for pieces in target.cut(paths.only(tiny)):
        _refuse_crossed(pieces, sizes, target.resolution)

    def cut() -> Iterator[Pieces]:
        for pieces in (pieces for part in parts for pieces in target.cut(part)):
            _refuse_crossed(pieces, sizes, target.resolution)
            kept = (pieces.sizes != 0) & (True if keep is None else keep(pieces.keys))
            yield Pieces(pieces.rows[kept], pieces.keys[kept], pieces.sizes[kept])

    wholes, chunks = sizes, cut()
    if keep is not None:
        held = list(islice(chunks, _MOST_CHUNKS_HELD))
        wholes = np.zeros(len(sizes))
        for pieces in chain(held, chunks):
            np.add.at(wholes, pieces.rows, pieces.sizes)
        chunks = iter(held) if len(held) < _MOST_CHUNKS_HELD else cut()
    for pieces in chunks:
        values = batch.values[pieces.rows]
        moments = values * pieces.sizes
        figures = {"size": pieces.sizes, "total": moments / wholes[pieces.rows], "moment": moments}
        yield Totals(pieces.keys, batch.classes[pieces.rows], figures | {"min": values, "max": values})


def _refuse_crossed(pieces: Pieces, sizes: Floats, resolution: int) -> None:
    crossed = pieces.sizes < -1e-4 * sizes[pieces.rows]
    if crossed.any():
        [(x, y)] = lattice.anchors(pieces.keys[crossed][:1], resolution)
        raise BadData(
            f"a polygon crosses itself near longitude {x:.4f}, latitude {y:.4f}",
            hint="Read it through a view that calls ST_MakeValid. A study's layers are repaired for you.",
        )
