"""Reading a study, under one event, into the arrays that the models take."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hexhaven import __version__
from hexhaven.errors import NotReady
from hexhaven.pl import db, features, layers
from hexhaven.pl.events import Event
from hexhaven.pl.quake import reports
from hexhaven.pl.quake.reports import Report
from hexhaven.pl.studies import Study
from hexhaven.quake.impact.region import DENSITY, SEISMIC, Flags, Floats, Indices, Region

SHAKING = ("mmi", "mmi_sd", *SEISMIC)
# The paper's environmental factors, and the layer that each comes from.
ENVIRONMENTAL = {
    "elevation_m": "elevation",
    "slope_deg": "elevation",
    DENSITY: "population",
    "gdp_per_capita": "gdp",
    "fault_km": "faults",
    "river_km": "rivers",
    "ndvi": "ndvi",
}


@dataclass(frozen=True)
class Inputs:
    region: Region
    districts: list[db.Row]  # id, district_id, name, and the census `population`
    cells: NDArray[np.int64]  # sorted
    cell_area_km2: Floats
    cell_mmi: Floats
    cell: Indices  # of each part
    counted: Flags  # whether a part's population is known
    shaking: str

    @cached_property
    def uncounted_km2(self) -> Floats:
        """Each district's area with no population data."""
        return self.region.sums(self.region.area_km2 * ~self.counted)

    @property
    def has_people(self) -> Flags:
        """Whether each district has any population data."""
        return self.uncounted_km2 < self.region.area

    def by_cell(self, values: Floats) -> Floats:
        return np.bincount(self.cell, values, len(self.cells)).astype(float)

    def counts(self, standing: Mapping[str, Report]) -> tuple[Floats, Flags]:
        """Each district's reported count or NaN, and whether that is final."""
        found = [standing.get(district["district_id"], Report(np.nan, False)) for district in self.districts]
        return np.array([report.count for report in found], float), np.array([report.final for report in found])


def digest(study: Study, *parts: Any) -> str:
    """Changes when the study's features, Hexhaven's version or any of `parts` do."""
    return hashlib.sha256(repr((__version__, features.fingerprint(study), parts)).encode()).hexdigest()[:32]


def factor_names(study: Study) -> list[str]:
    """The paper's environmental factors whose layers the study has, and the user's own features."""
    roles = [layer.role for layer in layers.of(study)]
    own = sorted({role.removeprefix("features.") for role in roles if role.startswith("features.")} - {*SHAKING})
    paper = [name for name, role in ENVIRONMENTAL.items() if role in roles or name == DENSITY]
    return [*paper, *own]


def read(study: Study, event: Event, factors: Iterable[str], *, areas: bool = True) -> Inputs:
    """With every measure of shaking, the population density, and these factors of the study's.

    Without `areas`, districts that share a cell are taken to have equal parts of it, which saves a large read.
    """
    from hexhaven.pl.shaking import at_cells

    features.fingerprint(study)  # refuses a study that has none yet
    districts = db.rows(f"SELECT id, district_id, name, population FROM {study.relation('districts')} ORDER BY id")
    parts = _parts(study, areas)
    if not areas and np.isnan(parts["population"]).any():
        areas, parts = True, _parts(study, True)
    counted = ~np.isnan(parts["population"])
    if not counted.any():
        raise NotReady(
            f'study "{study.name}" has no population yet', hint="Add a population layer, then run hex_refresh."
        )
    cells = _by_id(study, "cells", ["area_km2", "longitude", "latitude"])
    first = np.r_[True, parts["id"][1:] != parts["id"][:-1]]
    cell = np.cumsum(first) - 1
    if not np.array_equal(parts["id"][first], cells["id"]):
        raise NotReady(f'the grid of study "{study.name}" is newer than its features', hint="Run hex_refresh.")
    area_km2 = parts["area_km2"] if areas else (cells["area_km2"] / np.bincount(cell))[cell]
    population = np.nan_to_num(parts["population"])

    shaking = at_cells(study, event, cells["id"], cells["longitude"], cells["latitude"])
    by_cell = {name: getattr(shaking, name) for name in SHAKING}
    by_cell[DENSITY] = np.bincount(cell, population, len(cells["id"])) / cells["area_km2"]
    if wanted := [name for name in dict.fromkeys(factors) if name not in by_cell]:
        by_cell |= {name: values for name, values in _by_id(study, "features", wanted).items() if name != "id"}
    region = Region(
        len(districts),
        np.searchsorted([district["id"] for district in districts], parts["district"]),
        population,
        area_km2,
        cells["longitude"][cell],
        cells["latitude"][cell],
        {name: values[cell] for name, values in by_cell.items()},
    )
    return Inputs(region, districts, cells["id"], cells["area_km2"], shaking.mmi, cell, counted, shaking.basis)


def _parts(study: Study, areas: bool) -> dict[str, NDArray[Any]]:
    # The planner drops the last join when its column is not asked for.
    found = db.arrays(
        f"""
        SELECT p.id, d.id AS district, p.population, coalesce(a.area_km2, 0) AS area_km2
        FROM {study.relation("cell_population")} AS p
        JOIN {study.relation("districts")} AS d ON d.district_id = p.district_id
        LEFT JOIN {study.relation("cell_districts")} AS a ON a.id = p.id AND a.district_id = p.district_id
        """,
        columns={"id": "bigint", "district": "integer", "population": "float8"}
        | ({"area_km2": "float8"} if areas else {}),
    )
    order = np.lexsort((found["district"], found["id"]))
    return {name: column[order] for name, column in found.items()}


def _by_id(study: Study, relation: str, names: list[str]) -> dict[str, NDArray[Any]]:
    found = db.arrays(
        f"SELECT * FROM {study.relation(relation)}", columns={"id": "bigint"} | dict.fromkeys(names, "float8")
    )
    order = np.argsort(found["id"], kind="stable")
    return {name: column[order] for name, column in found.items()}


def final_reports(study: Study, event: Event, outcome: str) -> dict[str, Report]:
    return {key: report for key, report in reports.standing(study, event, outcome).items() if report.final}


def for_learning(study: Study, event: Event, outcome: str) -> tuple[Inputs, Floats]:
    """Every factor; and the final counts, with NaN for other districts and for those where nobody is known to live."""
    found = read(study, event, factor_names(study))
    counts, _ = found.counts(final_reports(study, event, outcome))
    return found, np.where(found.region.people >= 1, counts, np.nan)


def too_few(event: Event, outcome: str, found: int, needed: int) -> NotReady:
    return NotReady(
        f'event "{event.name}" has {found} final reports of "{outcome}", and this needs {needed}',
        detail="Only those of inhabited districts count.",
        hint="Add them with quake_add_report(..., final => true). quake_assess uses any number, provisional ones too.",
    )
