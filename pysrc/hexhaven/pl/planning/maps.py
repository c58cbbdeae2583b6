"""Keeping shelter_cells and shelter_districts up to date."""

from contextlib import suppress

import numpy as np

from hexhaven.errors import BadData, NotReady, TooLarge
from hexhaven.pl import clients, db, studies
from hexhaven.pl.planning import fingerprints, relations, saved, sites
from hexhaven.pl.planning.columns import Columns
from hexhaven.pl.planning.request import Situation
from hexhaven.pl.studies import Study

_MEASURED = ("id", "distance_m", "people_within", "people_beyond")


@studies.changes
def set_reach(study: Study, radius_m: float, travel: str | None) -> None:
    Situation(radius_m, travel).on_streets(study)
    db.run(
        "INSERT INTO hexhaven._coverage (study, radius_m, travel) VALUES ($1, $2, $3)"
        " ON CONFLICT (study) DO UPDATE SET radius_m = $2, travel = $3, coverage_fingerprint = NULL",
        study.name, radius_m, travel,
    )  # fmt: skip
    refresh(study)
    clients.publish(study)


def stale(study: Study) -> bool:
    """Whether the maps are behind the stored features, shelters or scores."""
    query = "SELECT 1 FROM hexhaven._coverage WHERE study = $1 AND coverage_fingerprint = $2 AND score_fingerprint = $3"
    return not db.row(query, study.name, fingerprints.coverage(study), fingerprints.scores(study))


def refresh(study: Study) -> bool:
    relations.define(study)
    db.run("INSERT INTO hexhaven._coverage (study) VALUES ($1) ON CONFLICT DO NOTHING", study.name)
    [was] = db.rows(
        "SELECT radius_m, travel, coverage_fingerprint, score_fingerprint, ground_fingerprint"
        " FROM hexhaven._coverage WHERE study = $1",
        study.name,
    )
    coverage, scores = fingerprints.coverage(study), fingerprints.scores(study)
    changed = (coverage, scores) != (was["coverage_fingerprint"], was["score_fingerprint"])
    if coverage != was["coverage_fingerprint"]:
        travel = (was["travel"] or "streets") if study.has("layer_roads") else "straight"
        situation = Situation(was["radius_m"], travel)
        _fill(study, situation, *_measure(study, situation, was["ground_fingerprint"]))
    if changed:
        _score(study)
        query = "UPDATE hexhaven._coverage SET coverage_fingerprint = $2, score_fingerprint = $3 WHERE study = $1"
        db.run(query, study.name, coverage, scores)
    return saved.mark_stale(study) or changed


def _measure(study: Study, situation: Situation, stored_ground: str | None) -> tuple[Columns, Columns]:
    """The coverage of cells and of districts; no rows where it cannot be known."""
    nothing: Columns = dict.fromkeys(_MEASURED, np.zeros(0, int))
    has_shelters = db.value(f"SELECT EXISTS (SELECT FROM {study.relation('shelters')})")
    if not study.has("layer_roads") and not has_shelters and stored_ground is None:
        return nothing, nothing
    from hexhaven.pl.planning import ground
    from hexhaven.pl.planning.coverage import Coverage

    if (fingerprint := fingerprints.ground(study)) != stored_ground:
        # Straight lines may still be measured. If not, the same error comes again below.
        with suppress(TooLarge):
            ground.store(study, fingerprint)
    if not has_shelters:
        return nothing, nothing
    try:
        coverage = Coverage(study, situation)
    except (TooLarge, BadData, NotReady) as error:
        db.warning(f"shelter coverage is left empty: {error.message}", detail=error.detail, hint=error.hint)
        return nothing, nothing
    at_homes, demand = coverage.at_homes(), coverage.demand
    return (
        coverage.summed(at_homes, demand.cell) | {"id": demand.cells},
        coverage.summed(at_homes, demand.district) | {"id": demand.districts["id"]},
    )


def _fill(study: Study, situation: Situation, by_cell: Columns, by_district: Columns) -> None:
    cells, districts = study.relation("shelter_cells"), study.relation("shelter_districts")
    people = study.relation("cell_population")
    usable = f"{study.relation('shelters')} WHERE usable"
    measured = f"unnest($1::bigint[], $2::float8[], $3::float8[], $4::float8[]) AS m ({', '.join(_MEASURED)})"
    figures = """p.population, coalesce(s.shelters, 0), m.distance_m, m.people_within, m.people_beyond,
        m.people_within / nullif(m.people_within + m.people_beyond, 0)"""
    db.run(f"DELETE FROM {cells}; DELETE FROM {districts}")
    db.run(
        f"""
        INSERT INTO {cells} SELECT c.id, c.cell, c.geom, c.district_id, {sites.score_of(study, "c.id")}, {figures}
        FROM {study.relation("cells")} AS c LEFT JOIN {measured} ON m.id = c.id
        LEFT JOIN (SELECT id, sum(population) AS population FROM {people} GROUP BY id) AS p ON p.id = c.id
        LEFT JOIN (SELECT cell::bigint AS id, count(*) AS shelters FROM {usable} GROUP BY 1) AS s ON s.id = c.id
        ORDER BY c.id
        """,
        *(by_cell[name] for name in _MEASURED),
    )
    db.run(
        f"""
        INSERT INTO {districts} SELECT d.id, d.district_id, d.name, d.geom, NULL, {figures},
            s.capacity, coalesce(s.unknown, 0), $5, $6
        FROM {study.relation("districts")} AS d LEFT JOIN {measured} ON m.id = d.id
        LEFT JOIN (SELECT district_id, sum(population) AS population FROM {people} GROUP BY 1) AS p USING (district_id)
        LEFT JOIN (
            SELECT district_id, count(*) AS shelters, sum(capacity) AS capacity, count(*) - count(capacity) AS unknown
            FROM {usable} GROUP BY 1
        ) AS s USING (district_id)
        ORDER BY d.id
        """,
        *(by_district[name] for name in _MEASURED),
        situation.radius_m,
        situation.travel,
    )
    db.run(f"ANALYZE {cells}, {districts}")


def _score(study: Study) -> None:
    cells, score = study.relation("shelter_cells"), sites.score_of(study, "c.id")
    db.run(f"UPDATE {cells} AS c SET score = {score} WHERE c.score IS DISTINCT FROM {score}")
    db.run(
        f"""
        UPDATE {study.relation("shelter_districts")} AS d SET score = mean.score FROM (
            SELECT p.district_id, sum(score * area_km2) / sum(area_km2) FILTER (WHERE score IS NOT NULL) AS score
            FROM {study.relation("cell_districts")} AS p JOIN {cells} AS c ON c.id = p.id GROUP BY 1
        ) AS mean WHERE mean.district_id = d.district_id
        """
    )
