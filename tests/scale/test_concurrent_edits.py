"""A row that another connection adds and deletes again, while a refresh reads its table, must leave no trace."""

import pytest

from tests.fixtures.tiles import make_study

# Wraps one of the server's functions, so that the row is there for just as long as it runs.
HAUNT = """
import pkgutil
from hexhaven.pl import db
owner, name = pkgutil.resolve_name("hexhaven.pl.{owner}"), "{name}"
real = getattr(owner, name)
def haunted(*arguments):
    db.run("SELECT public.dblink_exec('other', $1)", "INSERT INTO {table} {ghost}")
    result = real(*arguments)
    db.run("SELECT public.dblink_exec('other', 'DELETE FROM {table} WHERE n = 0')")
    return result
setattr(owner, name, haunted)
plpy.execute("SELECT hex_refresh('s')")
setattr(owner, name, real)
"""
GHOSTS = {
    "roads": "SELECT 0, 'primary', ST_AddPoint(geom, ST_Point(121.5, 25.1, 4326)) FROM roads WHERE n = 100",
    "homes": "SELECT 0, geom, 1000 FROM homes WHERE n = 100",
    "shelters": "SELECT 0, ST_Point(121.5, 25.1, 4326)",
}
RESULTS = """
    SELECT count(*), sum(road_km_per_km2), sum(f.population), sum(distance_m), sum(shelters),
        (SELECT sum(length_m) FROM hex_streets('s')), (SELECT count(*) FROM hexhaven._overlaps)
    FROM s.features AS f JOIN s.shelter_cells USING (id)"""


@pytest.fixture
def study(own_db):
    make_study(own_db, only="roads")
    own_db.execute(
        """
        CREATE EXTENSION dblink;
        CREATE TABLE homes AS SELECT n, geom, value FROM spots;
        CREATE TABLE shelters AS SELECT n, geom FROM spots WHERE n < 20;
        SELECT hex_add_layer('s', 'population', 'homes'), hex_add_layer('s', 'shelters', 'shelters')"""
    )
    own_db.execute("SELECT dblink_connect('other', %s)", [own_db.url])
    return own_db


@pytest.mark.parametrize(
    ("reader", "table", "depth"),
    [
        ("features.storing._write", "roads", ""),
        ("features.storing._write", "roads", "2"),
        ("features.storing._write_tiles", "roads", "2"),
        ("features.population.store", "homes", ""),
        ("planning.roads._read", "roads", ""),
        ("planning.roads._read", "roads", "2"),
        ("planning.preparing._Preparer.prepare", "roads", "2"),
        ("layers.shelters._gather", "shelters", ""),
        ("layers.overlaps._find_stretches", "roads", ""),
    ],
)
def test_a_row_that_comes_and_goes_during_a_refresh_leaves_no_trace(study, reader, table, depth):
    db, (owner, _, name) = study, reader.rpartition(".")
    db.execute(f"SET hexhaven.tile_depth = '{depth}'; SELECT hex_refresh('s')")
    db.execute(f"DELETE FROM {table} WHERE n % 7 = 0")
    with db.transaction(force_rollback=True):
        db.execute("SELECT hex_refresh('s')")
        expected = pytest.approx(db.row(RESULTS))
    db.execute(f"DO LANGUAGE plpython3u $${HAUNT.format(owner=owner, name=name, table=table, ghost=GHOSTS[table])}$$")
    assert db.value("SELECT bool_or(stale) FROM hexhaven.staleness")
    db.execute("SELECT hex_refresh('s')")
    assert db.row(RESULTS) == expected
    assert db.value("SELECT hex_refresh('s')") == []


def test_commits_to_other_tables_during_a_refresh_cost_no_second_one(study):
    study.execute("SET hexhaven.tile_depth = 2")
    haunt = HAUNT.format(owner="features.storing", name="_write", table="spots", ghost="SELECT 0")
    study.execute(f"DO LANGUAGE plpython3u $${haunt}$$")
    assert study.value("SELECT hex_refresh('s')") == []
