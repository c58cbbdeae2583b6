"""The pairs of a site and a home within reach, gathered from a study's tiles into one table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array, hstack

from hexhaven.pl.planning.columns import Columns
from hexhaven.pl.planning.demand import Area, Demand
from hexhaven.planning import Floats, Indices, sum_by
from hexhaven.planning.walking import check_pairs


@dataclass(frozen=True)
class Pairs:
    """`reach` is sites by homes, and leaves out the homes that no site reaches. `everyone` is by district."""

    reach: csr_array
    people: Floats
    range: list[Floats]
    district: Indices
    everyone: Floats
    _homes: dict[int, tuple[int, Indices]]

    @classmethod
    def of(cls, demand: Demand, sites: Columns, existing: int | None = None) -> "Pairs":
        """With the number of `existing` sites, which come first, it is only good for asking who is within reach."""
        homes: dict[int, tuple[int, Indices]] = {}
        reaches, people, districts, count, pairs = [], [], [], 0, 0
        everyone = np.zeros(len(demand.districts["id"]))
        for area, reach in demand.reaches(sites):
            everyone += sum_by(area.district, area.people, len(everyone))
            kept: Indices = np.flatnonzero(np.diff(reach.indptr))
            if existing is None:
                homes[int(area.parts.cells[0])], count = (count, kept.astype(np.int32)), count + len(kept)
                reach, here = reach[:, kept], [each[kept] for each in (area.people, *area.range)]
            else:
                reach, kept, merged = _merged(reach, area, kept[area.people[kept] > 0], existing)
                here = [merged]
            check_pairs(pairs := pairs + reach.nnz, demand.radius_m)
            reaches.append(reach)
            people.append(np.array(here))
            districts.append(area.district[kept])
        first, *ends = np.hstack(people)
        return cls(hstack(reaches, format="csc").tocsr(), first, ends, np.concatenate(districts), everyone, homes)

    def put(self, area: Area, values: NDArray[Any], otherwise: NDArray[Any]) -> NDArray[Any]:
        """For each of the area's homes: its value, if it is in the table."""
        (start, kept), found = self._homes[int(area.parts.cells[0])], otherwise.copy()
        found[kept] = values[start : start + len(kept)]
        return found


def _merged(reach: csc_array, area: Area, kept: Indices, existing: int) -> tuple[csc_array, Indices, Floats]:
    """One home for all those of a district that have the same sites. Whoever has an existing site needs no other."""
    reach = reach[:, kept]
    first_site = reach.indices[reach.indptr[:-1]].repeat(np.diff(reach.indptr))
    reach.data = ((first_site >= existing) | (reach.indices == first_site)).astype(float)
    reach.eliminate_zeros()
    # Sums of random 64-bit labels tell sets of sites apart.
    sites, site = np.unique(np.r_[reach.indices, -1 - area.district[kept]], return_inverse=True)
    labels = np.random.default_rng(0).integers(1, 2**64, len(sites), np.uint64)[site]
    key = np.add.reduceat(labels[: reach.nnz], reach.indptr[:-1]) + labels[reach.nnz :]
    _, first, merged = np.unique(key, return_index=True, return_inverse=True)
    return reach[:, first], kept[first], sum_by(merged, area.people[kept])
