"""How many people at each home need a shelter."""

import numpy as np

from hexhaven.errors import BadData, InvalidArgument, NotReady, suggest
from hexhaven.pl import db, events, features
from hexhaven.pl.planning import ground, sites
from hexhaven.pl.planning.columns import Columns, ratio
from hexhaven.pl.planning.request import Situation
from hexhaven.pl.quake import assessing
from hexhaven.pl.studies import Study
from hexhaven.planning import NOBODY, Floats, Indices, space, sum_by

ESTIMATES = ("hit", "hit_low", "hit_high")


class Demand:
    """A study's cells and districts, and the people at each home. `cell` and `district` say where each home is."""

    def __init__(self, study: Study, situation: Situation) -> None:
        features.fingerprint(study)  # Refuses a study that has never been refreshed.
        if features.stale(study):
            db.warning(f'layers of study "{study.name}" have changed since its last refresh', hint="Run hex_refresh.")
        self._study, self._situation = study, situation
        self.districts = db.arrays(
            f"SELECT id, district_id FROM {study.relation('districts')} ORDER BY id",
            columns={"id": "integer", "district_id": "text"},
        )
        self._parts = db.arrays(
            f"""
            SELECT p.id, d.id AS district, p.area_km2, n.population, c.district_id = p.district_id AS main
            {sites.parts(study)}
            LEFT JOIN {study.relation("cell_population")} AS n ON n.id = p.id AND n.district_id = p.district_id
            ORDER BY p.id, d.id
            """,
            columns={
                "id": "bigint",
                "district": "integer",
                "area_km2": "float8",
                "population": "float8",
                "main": "boolean",
            },
        )
        if np.isnan(self._parts["population"]).all():
            raise NotReady(f'study "{study.name}" has no population yet', hint="Add that layer, and run hex_refresh.")
        self.cells, self._part_cell = np.unique(self._parts["id"], return_inverse=True)
        part_district = self._part_district = np.searchsorted(self.districts["id"], self._parts["district"])
        self.cell_district_ids = self.districts["district_id"][part_district[self._parts["main"]]]
        self._event = None if situation.event is None else self._read_event(situation.event)
        by_part = self._by_part(situation.demand or ("hit" if situation.event else "population"))

        self.ground = ground.of(study, situation)
        self.cell, self.district = self._part_cell[self.ground.part], part_district[self.ground.part]
        self.known = ~np.isnan(by_part[self.ground.part])
        self.people = self._at_homes(by_part)
        if unknown := np.nansum(self._parts["population"][np.isnan(by_part)]):
            db.warning(f"demand is not known where {unknown:,.0f} residents live, and they are left out")

    def range(self) -> list[Floats]:
        """The people at the low and the high end of the event's estimate, if demand follows one."""
        if self._event is None or self._situation.demand not in (None, *ESTIMATES):
            return []
        return [self._at_homes(self._by_part(end)) for end in ESTIMATES[1:]]

    def mmi_at(self, sites: Columns) -> Floats:
        """The event's intensity in each site's cell; for a site outside the study, in the nearest."""
        assert self._event is not None
        cell = np.searchsorted(self.cells, sites["cell"]).clip(max=len(self.cells) - 1)
        if (outside := self.cells[cell] != sites["cell"]).any():
            places = space.from_degrees(sites["longitude"][outside], sites["latitude"][outside])
            cell[outside] = self.cell[space.tree_of(self.ground.homes).query(places)[1]]
        return self._event["mmi"][cell]

    def by_district(self, values: Floats) -> Floats:
        return sum_by(self.district, values, len(self.districts["id"]))

    def _at_homes(self, by_part: Floats) -> Floats:
        part: Indices = self.ground.part
        return self._situation.share * np.nan_to_num(by_part)[part] / np.bincount(part)[part]

    def _by_part(self, column: str) -> Floats:
        if column == "population":
            return self._parts["population"]
        if self._event is not None and column in ESTIMATES:
            return self._estimate(self._event, column)
        return self._shared(self._read_feature(column))

    def _estimate(self, cells: Columns, column: str) -> Floats:
        """Each district's own figure, laid out as in its cells. Their ranges do not sum, and some lie in two."""
        district = self._part_district
        totals = db.arrays(
            f"""
            SELECT q.* FROM {self._study.relation("districts")} AS d LEFT JOIN {self._study.relation("quake_districts")}
                AS q ON q.district_id = d.district_id AND q.event = $1 ORDER BY d.id
            """,
            self._situation.event,
            columns=dict.fromkeys(ESTIMATES, "float8"),
        )

        def spread(total: Floats, pattern: Floats) -> Floats:
            return total[district] * pattern / np.maximum(sum_by(district, np.nan_to_num(pattern)), NOBODY)[district]

        hit = self._shared(cells["hit"])
        if column != "hit_high":
            return spread(totals[column], hit)
        # The excess goes where there are people left to hit.
        return spread(totals["hit"], hit) + spread(totals[column] - totals["hit"], self._shared(cells[column]) - hit)

    def _shared(self, in_cell: Floats) -> Floats:
        """A cell's figure is shared among its parts as its residents are, or by area where it has none."""
        residents, area, cell = np.nan_to_num(self._parts["population"]), self._parts["area_km2"], self._part_cell
        share = ratio(residents, sum_by(cell, residents)[cell])
        return in_cell[cell] * np.where(np.isnan(share), area / sum_by(cell, area)[cell], share)

    def _read_feature(self, column: str) -> Floats:
        stored = self._study.relation("features")
        found = db.rows(
            "SELECT attname FROM pg_attribute WHERE attrelid = $1::regclass AND atttypid = 'float8'::regtype", stored
        )
        if column not in (names := [row["attname"] for row in found]):
            hint = "Pass event => the name of an assessed event." if column in ESTIMATES else suggest(column, names)
            raise InvalidArgument(f'demand "{column}" is not a feature of study "{self._study.name}"', hint=hint)
        people = f"f.{db.ident(column)}" + (" * c.area_km2" if column.endswith("_per_km2") else "")
        values = db.arrays(
            f"SELECT {people} AS people FROM {self._study.relation('cells')} AS c"
            f" LEFT JOIN {stored} AS f ON f.id = c.id ORDER BY c.id",
            columns={"people": "float8"},
        )["people"]
        if (values < 0).any() or np.isinf(values).any():
            raise BadData(
                f'demand "{column}" runs from {np.nanmin(values):g} to {np.nanmax(values):g}',
                hint="Choose a feature that counts people.",
            )
        return values

    def _read_event(self, event: str) -> Columns:
        study = self._study
        assessed = study.has("quake_cells") and db.row(
            f"SELECT 1 FROM {study.relation('quake_cells')} WHERE event = $1 LIMIT 1", event
        )
        if not assessed:
            raise NotReady(
                f'event "{event}" has not been assessed in study "{study.name}"',
                hint=f"Run quake_assess({db.literal(study.name)}, {db.literal(event)}).",
            )
        if events.find(study, event).withdrawn:
            raise NotReady(f'event "{event}" was withdrawn', hint="A revision brings it back.")
        if event in assessing.stale(study):
            db.warning(
                f'the assessment of event "{event}" is out of date, and demand follows it as it stands',
                hint="Run hex_refresh.",
            )
        return db.arrays(
            f"SELECT q.* FROM {study.relation('cells')} AS c LEFT JOIN {study.relation('quake_cells')} AS q"
            " ON q.cell::bigint = c.id AND q.event = $1 ORDER BY c.id",
            event,
            columns=dict.fromkeys(("mmi", "hit", "hit_high"), "float8"),
        )
