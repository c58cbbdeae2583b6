"""Digests of what coverage and plans rest on."""

from hashlib import md5

from hexhaven.pl import db, features
from hexhaven.pl.studies import Study

_PLANNED_ON = {
    "roads": "walkable, bridge, tunnel",
    "pois": "class, subclass",
    "candidates": "name, class, capacity, area_m2, cost",
    "hazards": "name",
    "faults": "NULL",
}


def _of_rows(query: str, *parameters: object) -> str:
    total = "coalesce(sum(hashtextextended(r::text, 0)), 0)"
    return str(db.value(f"SELECT count(*) || ' ' || {total} FROM ({query}) AS r", *parameters))


def _of_sources(study: Study, *roles: str) -> str:
    query = "SELECT role, source, fingerprint FROM hexhaven.layers WHERE study = $1 AND role = ANY ($2)"
    return _of_rows(query, study.name, list(roles))


def _joined(*parts: object) -> str:
    return md5(repr(parts).encode(), usedforsecurity=False).hexdigest()


def _of_districts(study: Study) -> str:
    return _of_rows(f"SELECT id, district_id, md5(ST_AsBinary(geom)) FROM {study.relation('districts')}")


def _of_people_and_shelters(study: Study) -> str:
    shelters = f"SELECT capacity, area_m2, usable, site_geom FROM {study.relation('shelters')}"
    return _joined(features.fingerprint(study), _of_rows(shelters))


def ground(study: Study) -> str:
    return _joined(_of_districts(study), _of_sources(study, "roads"))


def coverage(study: Study) -> str:
    names = f"SELECT district_id, name FROM {study.relation('districts')}"
    return _joined(ground(study), _of_people_and_shelters(study), _of_rows(names))


def scores(study: Study) -> str:
    query = "SELECT bit_xor(hashint8extended(cell, hashfloat4(score))) FROM hexhaven.scores WHERE study_id = $1"
    return str(db.value(query, study.id))


def plan(study: Study, event: str | None, *, by_content: bool) -> str:
    """Sources' own fingerprints are quick, but a restore or a reload changes them though the content is the same."""
    estimate = None
    if event is not None and study.has("quake_districts"):
        columns = "district_id, mmi, hit, hit_low, hit_high"
        estimate = _of_rows(f"SELECT {columns} FROM {study.relation('quake_districts')} WHERE event = $1", event)
    layers = [
        _of_rows(f"SELECT ST_AsBinary(geom), {columns} FROM {study.relation(f'layer_{role}')}")
        if by_content and study.has(f"layer_{role}")
        else _of_sources(study, role)
        for role, columns in _PLANNED_ON.items()
    ]
    mapped = _of_rows("SELECT coverage FROM hexhaven.layers WHERE study = $1 AND role = 'hazards'", study.name)
    return _joined(_of_districts(study), _of_people_and_shelters(study), scores(study), layers, mapped, estimate)
