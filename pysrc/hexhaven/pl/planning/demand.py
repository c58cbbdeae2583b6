"""How many people at each home need a shelter, a tile at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array

from hexhaven.errors import BadData, InvalidArgument, NotReady, suggest
from hexhaven.pl import db, events, features, parts, tiles
from hexhaven.pl.events import Event
from hexhaven.pl.parts import Parts
from hexhaven.pl.planning import homes
from hexhaven.pl.planning.columns import Columns, ratio
from hexhaven.pl.planning.ground import Ground
from hexhaven.pl.planning.request import Situation
from hexhaven.pl.quake import assessing
from hexhaven.pl.studies import Study
from hexhaven.planning import NOBODY, Floats, Indices, Mask, space, sum_by
from hexhaven.planning.walking import MOST_PAIRS, OFF_STREET_M, Walks, check_pairs

ESTIMATES = ("hit", "hit_low", "hit_high")


@dataclass(frozen=True)
class Area:
    """A tile's homes: the `cell` and `district` of each, as in `parts`, and its people.

    `range` has them at the low and the high end of an event's estimate, if demand follows one.
    """

    tile: int | None
    parts: Parts
    homes: Floats
    cell: Indices
    district: Indices
    known: Mask
    people: Floats
    range: list[Floats]
    residents_left_out: float


class Demand:
    def __init__(self, study: Study, situation: Situation, ground: Ground) -> None:
        self._study, self._situation, self.ground = study, situation, ground
        self.radius_m, self.districts = situation.radius_m, parts.districts(study)
        parts.require_people(study)
        self._event = None if situation.event is None else _assessed(study, situation.event)
        self._column = situation.demand or ("hit" if situation.event else "population")
        self._estimated = self._event is not None and self._column in ESTIMATES
        self._feature = None if self._estimated or self._column == "population" else self._checked(self._column)
        on_streets, self.resolution = situation.on_streets(study), homes.resolution(study, situation.radius_m)
        self.atlas = ground.atlas() if on_streets else None
        self._last: dict[int | None, Area] = {}
        self._said = False

    @classmethod
    def of(cls, study: Study, situation: Situation) -> "Demand":
        """For a call outside a refresh."""
        features.fingerprint(study)  # Refuses a study that has never been refreshed.
        demand = cls(study, situation, Ground(study))
        if features.stale(study):
            db.warning(f'layers of study "{study.name}" have changed since its last refresh', hint="Run hex_refresh.")
        return demand

    def areas(self) -> Iterator[Area]:
        unknown = 0.0
        for done, tile in enumerate(self.ground.tiles):
            db.progress("Measuring walks", done, len(self.ground.tiles))
            area = self.area(tile)
            unknown += area.residents_left_out
            yield area
        if unknown and not self._said:
            db.warning(f"demand is not known where {unknown:,.0f} residents live, and they are left out")
        self._said = True

    def area(self, tile: int | None) -> Area:
        if tile not in self._last:
            found = parts.read(self._study, tile, self.districts)
            part, places = homes.of_parts(found, self.ground.homes(tile, self.resolution))
            by_part, counts = self._by_part(tile, found), np.bincount(part)[part]
            people, *ends = (self._situation.share * np.nan_to_num(each)[part] / counts for each in by_part)
            unknown = np.isnan(by_part[0])
            cell, district, known = found.cell[part], found.district[part], ~unknown[part]
            left_out = float(np.nansum(found.population[unknown]))
            self._last = {tile: Area(tile, found, places, cell, district, known, people, ends, left_out)}
        return self._last[tile]

    def reaches(self, sites: Columns) -> Iterator[tuple[Area, csc_array]]:
        """Each area, with all these sites by its homes, as `Walks.reach` has them."""
        places, radius_m = space.from_degrees(sites["longitude"], sites["latitude"]), self.radius_m
        if len(self.ground.tiles) > 1:
            # Walls, detours and people who are served already take away some pairs, but not most.
            each = min(3.6 * (radius_m / homes.spacing_m(self.resolution)) ** 2, self._homes_at_most())
            check_pairs(len(places) * each, radius_m, 3 * MOST_PAIRS)
        for area in self.areas():
            box = space.box_of(area.homes)
            near = np.flatnonzero(space.inside(places, box, radius_m))
            streets = self.atlas.around(box, radius_m + OFF_STREET_M) if self.atlas and len(near) else None
            found = Walks(area.homes, places[near], streets, db.progress).reach(radius_m).tocsc()
            # Rounding error, which differs with the tiling, must not decide who comes first.
            pairs = (found.data.round(6), near.astype(np.int32)[found.indices], found.indptr)
            yield area, csc_array(pairs, (len(places), len(area.homes)))

    def _homes_at_most(self) -> float:
        cells = db.value(f"SELECT count(*) FROM {self._study.relation('cells')}")
        return float(cells * 7 ** (self.resolution - self._study.resolution))

    def mmi_at(self, sites: Columns) -> Floats:
        """The event's intensity in each site's cell; for a site outside the study, in the nearest."""
        cell = sites["cell"].copy()
        query = f"SELECT id FROM {self._study.relation('cells')} WHERE id IN (SELECT unnest($1::bigint[]))"
        outside = np.flatnonzero(~np.isin(cell, db.arrays(query, cell, columns={"id": "bigint"})["id"]))
        places = space.from_degrees(sites["longitude"][outside], sites["latitude"][outside])
        least_m = np.full(len(outside), np.inf)
        for area in self.areas() if len(outside) else ():
            away_m, home = space.tree_of(area.homes).query(places)
            nearer = away_m < least_m
            least_m[nearer], cell[outside[nearer]] = away_m[nearer], area.parts.cells[area.cell[home[nearer]]]
        return self._of_event(cell, "mmi")[0]

    def _of_event(self, cells: Indices, *columns: str) -> Floats:
        from hexhaven.pl.quake.cells import read

        assert self._event is not None
        return read(self._study, self._event, cells, *columns)

    def _by_part(self, tile: int | None, found: Parts) -> list[Floats]:
        """The people; and then the two ends of their range, if they are an estimate."""
        if self._estimated:
            return self._estimates(found)
        if self._feature is None:
            return [found.population]
        query = f"{self._features(tile, f'{self._feature} AS people')} ORDER BY c.id"
        return [_shared(found, db.arrays(query, columns={"people": "float8"})["people"])]

    def _patterns(self, found: Parts) -> Floats:
        """By part: the people hit, and the excess at the high end, which lies where there are people left to hit."""
        hit, high = (_shared(found, each) for each in self._of_event(found.cells, "hit", "hit_high"))
        return np.stack([hit, high - hit])

    @cached_property
    def _totals(self) -> tuple[Columns, Floats]:
        """By district: the event's estimates, and the sums of the patterns."""
        sums = np.zeros((2, len(self.districts["id"])))
        for tile in self.ground.tiles:
            found = parts.read(self._study, tile, self.districts)
            sums += [sum_by(found.district, each, sums.shape[1]) for each in np.nan_to_num(self._patterns(found))]
        query = f"""
            SELECT q.* FROM {self._study.relation("districts")} AS d LEFT JOIN {self._study.relation("quake_districts")}
                AS q ON q.district_id = d.district_id AND q.event = $1 ORDER BY d.id"""
        return db.arrays(query, self._situation.event, columns=dict.fromkeys(ESTIMATES, "float8")), sums

    def _estimates(self, found: Parts) -> list[Floats]:
        """Each district's own figure, laid out as in its cells. Their ranges do not sum, and some lie in two."""
        (totals, sums), district = self._totals, found.district
        hit, excess = self._patterns(found) / np.maximum(sums, NOBODY)[:, district]
        laid_out = {column: totals[column][district] * hit for column in ("hit", "hit_low")}
        laid_out["hit_high"] = laid_out["hit"] + (totals["hit_high"] - totals["hit"])[district] * excess
        return [laid_out[column] for column in (self._column, *ESTIMATES[1:])]

    def _features(self, tile: int | None, selected: str) -> str:
        cells, stored = (tiles.rows(self._study, name, tile) for name in ("cells", "features"))
        return f"SELECT {selected} FROM {cells} AS c LEFT JOIN {stored} AS f ON f.id = c.id"

    def _checked(self, column: str) -> str:
        """SQL for a cell's people, if this is a feature that can count them."""
        found = db.rows(
            "SELECT attname FROM pg_attribute WHERE attrelid = $1::regclass AND atttypid = 'float8'::regtype",
            self._study.relation("features"),
        )
        if column not in (names := [row["attname"] for row in found]):
            hint = "Pass event => the name of an assessed event." if column in ESTIMATES else suggest(column, names)
            raise InvalidArgument(f'demand "{column}" is not a feature of study "{self._study.name}"', hint=hint)
        people = f"nullif(f.{db.ident(column)}, 'NaN')" + (" * c.area_km2" if column.endswith("_per_km2") else "")
        least, most = db.value(self._features(None, f"ARRAY[min({people}), max({people})]"))
        if least is not None and (least < 0 or np.isinf(most)):
            raise BadData(
                f'demand "{column}" runs from {least:g} to {most:g}', hint="Choose a feature that counts people."
            )
        return people


def _assessed(study: Study, name: str) -> Event:
    query = f"SELECT FROM {study.relation('quake_totals')} WHERE event = $1 AND outcome = 'hit'"
    if not study.made("quake_totals") or db.row(query, name) is None:
        raise NotReady(
            f'event "{name}" has not been assessed in study "{study.name}"',
            hint=f"Run quake_assess({db.literal(study.name)}, {db.literal(name)}).",
        )
    event = events.find(study, name)
    event.refuse_if_withdrawn()
    if name in assessing.stale(study):
        db.warning(
            f'the assessment of event "{name}" is out of date, and demand follows it as it stands',
            hint="Run hex_refresh.",
        )
    return event


def _shared(found: Parts, in_cell: Floats) -> Floats:
    """A cell's figure is shared among its parts as its residents are, or by area where it has none."""
    residents, area, cell = np.nan_to_num(found.population), found.area_km2, found.cell
    share = ratio(residents, sum_by(cell, residents)[cell])
    return in_cell[cell] * np.where(np.isnan(share), area / sum_by(cell, area)[cell], share)
