"""Who has a shelter within reach, and who gets a place in one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hexhaven.pl import arguments, db, studies
from hexhaven.pl.planning import saved, sites
from hexhaven.pl.planning.columns import Columns, as_rows, point_texts, ratio, stacked, take
from hexhaven.pl.planning.demand import Demand
from hexhaven.pl.planning.request import Situation
from hexhaven.pl.studies import Study
from hexhaven.planning import Floats, Indices, space, sum_by
from hexhaven.planning.service import Flow
from hexhaven.planning.walking import Walks

_UNSERVED = ("people_unserved", "unserved_low", "unserved_high")
_FIGURES = ("people", "distance_m", "people_within", "people_beyond", "people_placed", "people_uncertain", *_UNSERVED)


def walks_to(places: Columns, demand: Demand) -> Walks:
    at = space.from_degrees(places["longitude"], places["latitude"])
    return Walks(demand.ground.homes, at, demand.ground.network, db.progress)


class Coverage:
    """A study's shelters in some situation, with a saved plan's sites if one is named."""

    def __init__(self, study: Study, situation: Situation, plan: str | None = None) -> None:
        planned = None if plan is None else saved.sites_of(study, plan)
        self.situation, self.demand = situation, Demand(study, situation)
        self.shelters = sites.existing(study, situation, self.demand)
        if planned is not None:
            planned = sites.with_capacity(planned, situation)
            planned["status"] = sites.status(study, planned, situation, self.demand, "planned")
            self.shelters = stacked(self.shelters, planned)
        self.open = np.flatnonzero(np.isin(self.shelters["status"], ["open", "planned"]))
        self._walks = walks_to(self.shelters, self.demand)
        if situation.capacity:
            self._capacity = self.shelters["capacity"][self.open]
            self._reach = self._walks.reach(self.open, situation.radius_m)
            self._hopeful = self._reach.T @ np.isnan(self._capacity) > 0
            if unknown := np.isnan(self._capacity).sum():
                db.warning(
                    f"the capacity of {unknown:,} of {len(self.open):,} open shelters is unknown",
                    detail="Nobody is placed in them. Those who could go to one are counted in people_uncertain.",
                    hint="Give the shelters a capacity or an area, or pass default_capacity.",
                )

    def placing(self, people: Floats) -> Flow:
        """Known places go first to those with no other hope, so the unserved are so whatever the unknown ones hold."""
        known = ~np.isnan(self._capacity)
        return Flow(self._reach, people, np.nan_to_num(self._capacity), known, db.progress, last=self._hopeful)

    def at_homes(self) -> Columns:
        distance_m = self._walks.nearest_m(self.open)
        within, people = distance_m <= self.situation.radius_m, self.demand.people
        found = {
            "distance_m": distance_m,
            "people": people,
            "people_within": people * within,
            "people_beyond": people * ~within,
        }
        if self.situation.capacity:
            hopeful = self._hopeful
            waiting, *ends = (self.placing(each).waiting for each in (people, *self.demand.range()))
            found |= {"people_placed": people - waiting, "people_uncertain": waiting * hopeful}
        else:
            hopeful, waiting, ends = within, people, self.demand.range()
        return found | {name: left * ~hopeful for name, left in zip(_UNSERVED, (waiting, *ends), strict=False)}

    def summed(self, at_homes: Columns, group: Indices) -> Columns:
        """Sums by cell or district. The distance is the people's mean, or the homes' where nobody lives."""
        known = np.bincount(group, self.demand.known) > 0
        sums = {name: np.where(known, sum_by(group, values), np.nan) for name, values in at_homes.items()}
        has_way = np.isfinite(at_homes["distance_m"])
        weight = at_homes["people"] * has_way
        weight = np.where(sum_by(group, weight)[group] > 0, weight, has_way)
        walked_m = sum_by(group, np.where(has_way, at_homes["distance_m"], 0) * weight)
        return sums | {"distance_m": ratio(walked_m, sum_by(group, weight))}


def report(given: Mapping[str, Any]) -> tuple[str | None, list[str], list[str | None]]:
    """The cells, the districts and each column of figures. One that does not apply is None."""
    study = studies.find(given["study"])
    arguments.one_of("per", given["per"], ("cell", "district"))
    coverage = Coverage(study, Situation.of(given), given["plan"])
    sites.say_if_no_shelters(study, coverage.shelters)
    demand = coverage.demand
    if given["per"] == "cell":
        group, cells, districts = demand.cell, db.array_text(demand.cells), demand.cell_district_ids
    else:
        group, cells, districts = demand.district, None, demand.districts["district_id"]
    sums = coverage.summed(coverage.at_homes(), group)
    return cells, districts.tolist(), [db.array_text(sums[name]) if name in sums else None for name in _FIGURES]


def loads(given: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    study = studies.find(given["study"])
    coverage = Coverage(study, Situation.of(given, capacity=True), given["plan"])
    found, flow = coverage.shelters, coverage.placing(coverage.demand.people)
    load, walked_m = np.zeros((2, len(found["id"])))
    load[coverage.open] = np.where(np.isnan(take(found, coverage.open)["capacity"]), np.nan, flow.by_site())
    walked_m[coverage.open] = flow.by_site(coverage.situation.radius_m + 1 - flow.reach.data)
    return as_rows(
        found["id"], found["name"], point_texts(found), found["district_id"], found["status"],
        sites.hazard(study, found), found["capacity"], found["capacity_basis"], load, ratio(walked_m, load),
    )  # fmt: skip
