"""What an event did to a study: shaking by cell, people at each intensity, and PAGER's estimate of deaths."""

from collections.abc import Iterable
from functools import lru_cache, partial
from itertools import chain, repeat
from typing import Any

import numpy as np

from hexhaven.errors import InvalidArgument
from hexhaven.pl import db, events, studies
from hexhaven.pl.events import Event
from hexhaven.pl.quake.inputs import Reader
from hexhaven.pl.shaking import at_cells, field_of, tiles_of
from hexhaven.pl.studies import Study
from hexhaven.quake.shaking import pager
from hexhaven.quake.shaking.origin import Floats

Rows = Iterable[tuple[Any, ...]]


def _found(study_name: str, name: str, version: int | None) -> tuple[Study, Event]:
    study = studies.find(study_name)
    return study, events.find(study, name, version)


def _people(study: Study, event: Event) -> tuple[list[db.Row], Floats, str]:
    """The districts, their people by (district, intensity − 1), and what that rests on."""
    reader = Reader(study, event, areas=False)
    people, unknown = np.zeros((len(reader.districts), pager.INTENSITIES)), 0
    for tile in reader:
        region = tile.region
        people += pager.exposure(region.factors["mmi"], region.population, region.district, region.districts)
        unknown += int((np.bincount(tile.cell, tile.counted) == 0).sum())
    gap = f"; the population of {unknown:,} cells is not known" if unknown else ""
    return reader.districts, people, _labelled(study, event, reader.field.basis + gap)


def _labelled(study: Study, event: Event, basis: str) -> str:
    return "; ".join([basis, *event.labels(study)])


def shaking(study_name: str, name: str, version: int | None) -> Rows:
    study, event = _found(study_name, name, version)
    field, tiles = field_of(event), tiles_of(study)
    shaken = lru_cache(1)(partial(at_cells, study, field))
    # Every row gives the basis of all, so a first pass finds it. It ends on the tile that the second starts with.
    for tile in reversed(tiles):
        shaken(tile)
    basis = _labelled(study, event, field.basis)

    def rows(tile: int | None) -> Rows:
        cells, found = shaken(tile)
        columns = (found.pga_g, found.pgv_cm_s, found.mmi, found.mmi_sd, found.epicentre_km, found.mapped)
        ids = cells["id"].tolist()
        return zip(ids, map("{:x}".format, ids), *(column.tolist() for column in columns), repeat(basis))

    return chain.from_iterable(map(rows, tiles))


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
