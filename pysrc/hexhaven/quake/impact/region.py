"""What every earthquake model reads, and what it gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hexhaven.quake.shaking.origin import EARTH_RADIUS_KM, Floats

Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]
Factors = dict[str, Floats]

DENSITY = "population_per_km2"
SEISMIC = ("pga_g", "pgv_cm_s", "epicentre_km")

_BATCH = 8192


@dataclass(frozen=True)
class Region:
    """A study under one earthquake, as parts: a part is what one district has of one cell.

    Every array has a value for each part. `factors` always holds `mmi`; in the others, NaN is an unknown value.
    """

    districts: int
    district: Indices
    population: Floats
    area_km2: Floats
    longitude: Floats
    latitude: Floats
    factors: Factors

    def sums(self, values: Floats) -> Floats:
        """Each district's sum over its parts."""
        return np.bincount(self.district, values, self.districts).astype(float)

    def means(self, values: Floats, weights: Floats) -> Floats:
        """Each district's mean over its known values, or NaN."""
        known = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return self.sums(np.where(known, values * weights, 0)) / self.sums(weights * known)

    @cached_property
    def people(self) -> Floats:
        return self.sums(self.population)

    @cached_property
    def area(self) -> Floats:
        return self.sums(self.area_km2)

    @cached_property
    def weight(self) -> Floats:
        """Each part's people; or its area, in a district that has none."""
        return np.where((self.people > 0)[self.district], self.population, self.area_km2)

    @cached_property
    def centres_of_people(self) -> Floats:
        return self._centres(self.weight)

    @cached_property
    def centres_of_area(self) -> Floats:
        return self._centres(self.area_km2)

    def _centres(self, weights: Floats) -> Floats:
        """In kilometres from the centre of the earth, which has no seam at the 180th meridian."""
        east, north = np.radians(self.longitude), np.radians(self.latitude)
        level = np.cos(north)
        axes = (level * np.cos(east), level * np.sin(east), np.sin(north))
        return EARTH_RADIUS_KM * np.nan_to_num(np.column_stack([self.means(axis, weights) for axis in axes]))

    def known_factors(self, districts: Flags) -> list[str]:
        """The factors that vary, and are known for most of these districts' people."""
        chosen = districts[self.district]
        weight = self.weight[chosen]
        return [
            name
            for name, values in self.factors.items()
            if weight @ ~np.isnan(values[chosen]) > weight.sum() / 2
            and np.nanmin(values[chosen]) < np.nanmax(values[chosen])
        ]


def in_batches(model: Callable[[Floats], Floats], factors: Factors, names: Sequence[str]) -> Floats:
    """A model's value for each row of these factors, a few at a time, so that its hidden layer stays small."""
    starts = range(0, len(factors[names[0]]), _BATCH)
    batches = (np.column_stack([factors[name][start : start + _BATCH] for name in names]) for start in starts)
    return np.concatenate([model(batch) for batch in batches], dtype=float)


def joined(regions: Sequence[Region]) -> Region:
    """Several earthquakes as one region, in which each has districts of its own."""
    starts = np.cumsum([0, *(region.districts for region in regions)])
    return Region(
        int(starts[-1]),
        np.concatenate([region.district + start for region, start in zip(regions, starts, strict=False)]),
        np.concatenate([region.population for region in regions]),
        np.concatenate([region.area_km2 for region in regions]),
        np.concatenate([region.longitude for region in regions]),
        np.concatenate([region.latitude for region in regions]),
        {name: np.concatenate([region.factors[name] for region in regions]) for name in regions[0].factors},
    )


@dataclass(frozen=True)
class Prior:
    """A model's answer before any report. A probit is Φ⁻¹ of the share of people hit."""

    probit: Floats  # by part
    counts: Floats  # by district
    level_sd: float  # of the error in the probit that all districts share
    unseen_sd: float = 0.0  # of the further error in a district that the model was not fitted to
