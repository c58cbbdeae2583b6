"""What a classifier sees of a cell: the paper's fused features, or the cell beside its surroundings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from hexhaven.shelter.grid import Floats, Grid, Ints

PAPER_FEATURES = (
    "road_km_per_km2",
    "buildings_per_km2",
    "building_height_m",
    "elevation_m",
    "elevation_sd_m",
    "slope_deg",
    "slope_sd_deg",
    "population_per_km2",
    *(
        f"poi_{name}_per_km2"
        for name in ("residential", "commerce", "industry", "government", "company", "hazardous", "evacuation", "park")
    ),
)
PAPER_ALPHA = 0.85

Matrix = NDArray[np.float32]


def propagation(adjacency: sparse.csr_array) -> sparse.csr_array:
    """Â = I + D^-½ A D^-½, the paper's equation 19. An island keeps only itself."""
    scale = sparse.diags_array(np.maximum(adjacency.sum(axis=1), 1) ** -0.5)
    matrix = sparse.csr_array(sparse.eye_array(adjacency.shape[0]) + scale @ adjacency @ scale)
    matrix.sort_indices()
    return matrix


def range_of(values: Floats) -> Floats:
    """Each column's least and greatest value, as two rows."""
    return np.stack([np.fmin.reduce(values), np.fmax.reduce(values)])


def unit_scaled(values: Floats, limits: Floats) -> Floats:
    """Columns scaled to 0..1 between their limits. An unknown value counts as the least."""
    low, high = limits
    return np.nan_to_num(np.clip((values - low) / np.where(high > low, high - low, 1), 0, 1), copy=False)


def latent_means(weights: dict[str, Floats], x: Floats, adjacency: sparse.csr_array) -> Floats:
    """Z = μ, by the paper's equations 20 and 21."""
    spread = propagation(adjacency)
    hidden = np.maximum(spread @ x @ weights["hidden"] + weights["hidden_bias"], 0)
    return spread @ (hidden @ weights["mean"]) + weights["mean_bias"]


@dataclass(frozen=True)
class Encoder:
    """A trained VGAE encoder, with the ranges that put its input and output on one scale."""

    features: list[str]
    tensors: dict[str, Floats]

    def encode(self, grid: Grid) -> tuple[Floats, Floats]:
        """X and Z, both within 0..1."""
        x = unit_scaled(grid.columns(self.features), self.tensors["feature_range"])
        return x, unit_scaled(latent_means(self.tensors, x, grid.adjacency), self.tensors["latent_range"])


def fuse(x: Floats, z: Floats, alpha: float) -> Matrix:
    """The paper's equation 28."""
    return (alpha * x + (1 - alpha) * z).astype(np.float32)


def context(grid: Grid, features: Sequence[str], rows: Ints | slice = slice(None)) -> Matrix:
    """Each feature in the cell, its means in the first and second rings, and the cell's contrast to the first."""
    values = grid.columns(features)
    # One school is a different density in each cell, from which trees would learn the cell's size, and so its place.
    dense = [name.endswith("_per_km2") for name in features]
    values[:, dense] = np.round(values[:, dense] * grid.area_km2[:, None], 2)
    own, known, filled = values[rows], (~np.isnan(values)).astype(float), np.nan_to_num(values)

    def mean_in(ring: sparse.csr_array) -> Floats:
        count = ring @ known
        return np.divide(ring @ filled, count, out=own.copy(), where=count > 0)

    first, second = mean_in(grid.adjacency[rows]), mean_in(grid.second_ring[rows])
    return np.hstack([own, first, second, own - first], dtype=np.float32)


def smooth(grid: Grid, features: Sequence[str], rows: Ints | slice = slice(None)) -> Matrix:
    """`context` as a linear model can use it: logarithms, what is there at all, and what lies close by."""
    own, first, second, _ = np.hsplit(context(grid, features, rows), 4)
    amounts = np.hstack([own, first, second])
    widths = own[:, [name.endswith("_km") for name in features]] / np.sqrt(grid.area_km2[rows, None])
    # In cell widths, a hexagon's edges are 0.54 from its centre and its corners 0.62.
    near = [np.exp(-((widths / 0.55) ** 2)), np.exp(-((widths / 0.8) ** 4))]
    columns = [np.sign(amounts) * np.log1p(np.abs(amounts)), own > 0, *near]
    return np.nan_to_num(np.hstack(columns, dtype=np.float32), copy=False)


def plain(grid: Grid, features: Sequence[str], rows: Ints | slice = slice(None)) -> Matrix:
    return grid.columns(features)[rows].astype(np.float32)


# What a part of a stored model may read, besides "fused". Stored models depend on these staying as they are.
VIEWS = {"context": context, "smooth": smooth, "plain": plain}
