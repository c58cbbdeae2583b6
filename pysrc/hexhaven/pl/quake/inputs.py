"""Reading a study, under one event, into the arrays that the models take."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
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
from hexhaven.quake.impact.region import DENSITY, ENVIRONMENTAL, SEISMIC, Flags, Floats, Indices, Region

SHAKING = ("mmi", "mmi_sd", *SEISMIC)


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
    """The paper's environmental factors that the study has stored, and the user's own features."""
    stored = db.value(
        "SELECT array_agg(attname::text) FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0",
        study.relation("features"),
    )
    roles = [layer.role for layer in layers.of(study)]
    own = sorted({role.removeprefix("features.") for role in roles if role.startswith("features.")} - {*SHAKING})
    return [name for name in dict.fromkeys([*ENVIRONMENTAL, *own]) if name in (stored or [])]


def read(study: Study, event: Event, factors: Iterable[str]) -> Inputs:
    """With every measure of shaking, the population density, and these factors of the study's."""
    from hexhaven.pl.shaking import at_cells

    districts = db.rows(f"SELECT id, district_id, name, population FROM {study.relation('districts')} ORDER BY id")
    parts = study.has("cell_population") and db.arrays(
        f"""
        SELECT a.id, d.id AS district, a.area_km2, p.population FROM {study.relation("cell_districts")} AS a
        JOIN {study.relation("districts")} AS d ON d.district_id = a.district_id
        LEFT JOIN {study.relation("cell_population")} AS p ON p.id = a.id AND p.district_id = a.district_id
        """,
        columns={"id": "bigint", "district": "integer", "area_km2": "float8", "population": "float8"},
    )
    if not parts or np.isnan(parts["population"]).all():
        raise NotReady(
            f'study "{study.name}" has no population yet', hint="Add a population layer, then run hex_refresh."
        )
    order = np.lexsort((parts["district"], parts["id"]))
    parts = {name: column[order] for name, column in parts.items()}
    cells = _by_id(study, "cells", ["area_km2", "longitude", "latitude"])
    cell = np.searchsorted(cells["id"], parts["id"])
    population = np.nan_to_num(parts["population"])

    shaking = at_cells(study, event, cells["id"], cells["longitude"], cells["latitude"])
    by_cell = {name: getattr(shaking, name) for name in SHAKING}
    by_cell[DENSITY] = np.bincount(cell, population, len(cells["id"])) / cells["area_km2"]
    if wanted := [name for name in dict.fromkeys(factors) if name not in by_cell]:
        stored = _by_id(study, "features", wanted)
        if not np.array_equal(stored.pop("id"), cells["id"]):
            raise NotReady(f'the features of study "{study.name}" are out of date', hint="Run hex_refresh.")
        by_cell |= stored
    region = Region(
        len(districts),
        np.searchsorted([district["id"] for district in districts], parts["district"]),
        population,
        parts["area_km2"],
        cells["longitude"][cell],
        cells["latitude"][cell],
        {name: values[cell] for name, values in by_cell.items()},
    )
    counted = ~np.isnan(parts["population"])
    return Inputs(region, districts, cells["id"], cells["area_km2"], shaking.mmi, cell, counted, shaking.basis)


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
        f'event "{event.name}" has {found} final reports of "{outcome}" from inhabited districts, and this needs {needed}',
        hint="Add them with quake_add_report(..., final => true). quake_assess uses any number, provisional ones too.",
    )
