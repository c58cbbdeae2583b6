"""The pairs of a site and a home within reach, gathered from a study's tiles into one table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array, hstack

from hexhaven.pl.planning.columns import Columns
from hexhaven.pl.planning.demand import Area, Demand
from hexhaven.planning import Floats, Indices, sum_by
from hexhaven.planning.problem import alike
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
        """With the number of `existing` sites, which come first, like homes are merged, and `reach` is boolean."""
        homes: dict[int, tuple[int, Indices]] = {}
        reaches, people, districts, count, pairs = [], [], [], 0, 0
        everyone = np.zeros(len(demand.districts["id"]))
        for area, reach in demand.reaches(sites):
            everyone += sum_by(area.district, area.people, len(everyone))
            if existing is None:
                kept: Indices = np.flatnonzero(np.diff(reach.indptr))
                homes[int(area.parts.cells[0])], count = (count, kept.astype(np.int32)), count + len(kept)
                here = [each[kept] for each in (area.people, *area.range)]
            else:
                _drop_needless(reach, existing)
                kept, merged = alike(reach, area.people, area.district)
                here = [merged]
            reaches.append(reach[:, kept])
            check_pairs(pairs := pairs + reaches[-1].nnz, demand.radius_m)
            people.append(np.array(here))
            districts.append(area.district[kept])
        first, *ends = np.hstack(people)
        return cls(hstack(reaches, format="csc").tocsr(), first, ends, np.concatenate(districts), everyone, homes)

    def put(self, area: Area, values: NDArray[Any], otherwise: NDArray[Any]) -> NDArray[Any]:
        """For each of the area's homes: its value, if it is in the table."""
        (start, kept), found = self._homes[int(area.parts.cells[0])], otherwise.copy()
        found[kept] = values[start : start + len(kept)]
        return found


def _drop_needless(reach: csc_array, existing: int) -> None:
    """Whoever has an existing site in reach needs no other."""
    counts = np.diff(reach.indptr)
    first_site = reach.indices[reach.indptr[:-1][counts > 0]].repeat(counts[counts > 0])
    reach.data = (first_site >= existing) | (reach.indices == first_site)
    reach.eliminate_zeros()
