"""What an event did to a study: shaking by cell, people at each intensity, and PAGER's estimate of deaths."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hexhaven.errors import InvalidArgument, NotReady
from hexhaven.pl import db, events, studies
from hexhaven.pl.events import Event
from hexhaven.pl.shaking import Shaking, at_cells
from hexhaven.pl.studies import Study
from hexhaven.quake.shaking import pager
from hexhaven.quake.shaking.origin import Floats

Rows = Iterable[tuple[Any, ...]]


def _found(study_name: str, name: str, version: int | None) -> tuple[Study, Event]:
    study = studies.find(study_name)
    return study, events.find(study, name, version)


def _shaken(study: Study, event: Event) -> tuple[NDArray[np.int64], Shaking]:
    cells = db.arrays(
        f"SELECT id, longitude, latitude FROM {study.relation('cells')} ORDER BY id",
        columns={"id": "bigint", "longitude": "float8", "latitude": "float8"},
    )
    return cells["id"], at_cells(study, event, cells["id"], cells["longitude"], cells["latitude"])


def _people(study: Study, event: Event) -> tuple[list[db.Row], Floats, str]:
    """The districts, their people by (district, intensity − 1), and what that rests on."""
    districts = db.rows(f"SELECT id, district_id, name FROM {study.relation('districts')} ORDER BY id")
    parts = study.has("cell_population") and db.arrays(
        f"""
        SELECT p.id, d.id AS district, p.population FROM {study.relation("cell_population")} AS p
        JOIN {study.relation("districts")} AS d ON d.district_id = p.district_id WHERE p.population IS NOT NULL
        """,
        columns={"id": "bigint", "district": "integer", "population": "float8"},
    )
    if not parts or not len(parts["id"]):
        raise NotReady(
            f'study "{study.name}" has no population yet', hint="Add a population layer, then run hex_refresh."
        )
    ids, shaken = _shaken(study, event)
    group = np.searchsorted([district["id"] for district in districts], parts["district"])
    people = pager.exposure(shaken.mmi[np.searchsorted(ids, parts["id"])], parts["population"], group, len(districts))
    unknown = len(ids) - len(np.unique(parts["id"]))
    gap = f"; the population of {unknown:,} cells is not known" if unknown else ""
    return districts, people, _labelled(study, event, shaken.basis + gap)


def _labelled(study: Study, event: Event, basis: str) -> str:
    return "; ".join([basis, *["a scenario"] * event.scenario, *["synthetic data"] * study.synthetic])


def shaking(study_name: str, name: str, version: int | None) -> Rows:
    study, event = _found(study_name, name, version)
    ids, found = _shaken(study, event)
    columns = (found.pga_g, found.pgv_cm_s, found.mmi, found.mmi_sd, found.epicentre_km)
    return zip(
        map(int, ids), map("{:x}".format, ids), *(map(float, column) for column in columns), map(bool, found.mapped),
        repeat(_labelled(study, event, found.basis)),
    )  # fmt: skip


def in_all(study_name: str, name: str, version: int | None) -> Rows:
    _, people, basis = _people(*_found(study_name, name, version))
    return [(mmi, count, basis) for mmi, count in enumerate(people.sum(0).tolist(), 1)]


def by_district(study_name: str, name: str, version: int | None) -> Rows:
    districts, people, _ = _people(*_found(study_name, name, version))
    return [
        (district["district_id"], district["name"], mmi, count)
        for district, counts in zip(districts, people.tolist(), strict=True)
        for mmi, count in enumerate(counts, 1)
    ]


def fatalities(study_name: str, name: str, country: str | None, version: int | None) -> Rows:
    study, event = _found(study_name, name, version)
    if (country := country or event.country) is None:
        raise InvalidArgument(
            f'event "{name}" has no country',
            detail="At one intensity, PAGER's death rates differ between countries by a factor of over a thousand.",
            hint="Pass the study's, as in country => 'NP'.",
        )
    code = pager.country_code(country)
    _, people, basis = _people(study, event)
    curve = pager.curves()[code]
    deaths = curve.deaths(people.sum(0))
    low, high = curve.range(deaths)
    return [(deaths, low, min(high, people.sum()), pager.alert(deaths), f"PAGER's empirical curve for {code}; {basis}")]
