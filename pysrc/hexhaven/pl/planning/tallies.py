"""Sums by cell or district. A district's tallies from several tiles add up, and its means are taken at the end."""

from collections.abc import Iterable

import numpy as np

from hexhaven.pl.planning.columns import Columns, ratio
from hexhaven.planning import Indices, Mask, sum_by

_WALKS = ("known", "walkers", "walkers_m", "homes", "homes_m")


def of_homes(at_homes: Columns, known: Mask, group: Indices) -> Columns:
    has_way = np.isfinite(at_homes["distance_m"])
    walk_m, people = np.where(has_way, at_homes["distance_m"], 0), at_homes["people"]
    counted = dict(zip(_WALKS, (known, people * has_way, people * walk_m, has_way, walk_m), strict=True))
    return {name: sum_by(group, values) for name, values in (at_homes | counted).items() if name != "distance_m"}


def walks(tally: Columns) -> Columns:
    """The figures of `of_homes`. The distance is the people's mean, or the homes' where nobody lives."""
    known, walkers, walkers_m, homes, homes_m = (tally[name] for name in _WALKS)
    sums = {name: np.where(known > 0, values, np.nan) for name, values in tally.items() if name not in _WALKS}
    return sums | {"distance_m": np.where(walkers > 0, ratio(walkers_m, walkers), ratio(homes_m, homes))}


def by_key(group: Indices, tally: Columns) -> Columns:
    """Only the rows of the groups that occur, each with its `key`."""
    key = np.flatnonzero(np.bincount(group))
    return {name: values[key] for name, values in tally.items()} | {"key": key}


def added(keyed: Iterable[Columns], groups: int) -> Columns:
    total: Columns = {}
    for tally in keyed:
        for name in tally.keys() - {"key"}:
            total.setdefault(name, np.zeros(groups))[tally["key"]] += tally[name]
    return total
