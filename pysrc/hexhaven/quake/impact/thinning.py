"""A sample of a large region's parts, which stands in for it when a model learns."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hexhaven.quake.impact.region import Factors, Floats, Indices, Region, Summary, joined

_FEWEST_A_DISTRICT = 64


def thinned(tiles: Iterable[Region], summary: Summary, parts: int) -> Region:
    """About so many parts, as many from each district, and weighted so that each keeps its people and its area.

    A part is as likely to be drawn for its share of the district's people as for its share of the area.
    """
    each, rng, drawn = max(parts / len(summary.people), _FEWEST_A_DISTRICT), np.random.default_rng(0), []
    for tile in tiles:
        shares = _ratio(tile.population, summary.people[tile.district])
        shares += _ratio(tile.area_km2, summary.area_km2[tile.district])
        chance = np.minimum(each * shares / 2, 1)
        kept = np.flatnonzero(rng.random(len(chance)) < chance)
        drawn.append(_taken(tile, kept, 1 / chance[kept]))
    sample = joined(drawn, apart=False)
    return replace(
        sample,
        population=sample.population * _ratio(summary.people, sample.people)[sample.district],
        area_km2=sample.area_km2 * _ratio(summary.area_km2, sample.area)[sample.district],
    )


def _ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole > 0, whole, np.inf)


def _taken(region: Region, parts: Indices, weight: Floats) -> Region:
    factors: Factors = {name: values[parts] for name, values in region.factors.items()}
    return Region(
        region.districts,
        region.district[parts],
        region.population[parts] * weight,
        region.area_km2[parts] * weight,
        region.longitude[parts],
        region.latitude[parts],
        factors,
    )
