"""Which results are stale, and training again on request."""

import pytest

STATES = "SELECT concat_ws(' ', result, name), stale FROM hexhaven.staleness WHERE study = 'city'"
VERSIONS = "SELECT kind, version, method FROM hexhaven.models WHERE active ORDER BY kind"
MINE = """
    CREATE MATERIALIZED VIEW mine AS
    SELECT id, shelter_score(cell) AS score, quake_hit_density(cell, 'synthetic_quake') AS density FROM city.cells;
    CREATE UNIQUE INDEX ON mine (id);
    SELECT hex_refresh('city')
"""
REVISE = (
    "SELECT quake_add_event('synthetic_quake', longitude, latitude, 7.5, depth_km, revise => true) FROM hexhaven.events"
)


def stale(db):
    return {name for name, is_stale in db.rows(STATES) if is_stale}


def test_changed_source_makes_all_that_follows_stale_until_a_refresh(results):
    names = {"layers", "features", "scores", "coverage", "assessment synthetic_quake"}
    assert dict(results.rows(STATES)) == dict.fromkeys([*names, "plan five"], False)
    results.execute("DELETE FROM city.source_shelters WHERE ctid IN (SELECT ctid FROM city.source_shelters LIMIT 5)")
    assert dict(results.rows(STATES)) == dict.fromkeys(names, True) | {"plan five": None}
    results.execute("SELECT hex_refresh('city')")
    assert dict(results.rows(STATES)) == dict.fromkeys(names, False) | {"plan five": True}


def test_materialized_view_over_both_functions_is_stale_after_training_and_follows_a_refresh(results):
    results.execute(MINE)
    assert stale(results) == set()
    before = results.rows("TABLE mine ORDER BY id")
    results.execute("SELECT shelter_train('city', 'boosting', features => '{road_km_per_km2}')")
    assert stale(results) - {"plan five"} == {"materialized view public.mine"}
    results.execute(REVISE)
    assert "assessment synthetic_quake" in stale(results)
    assert results.value("SELECT hex_refresh('city')")[-1] == "materialized views"
    live = "SELECT id, shelter_score(cell), quake_hit_density(cell, 'synthetic_quake') FROM city.cells ORDER BY id"
    assert before != results.rows("TABLE mine ORDER BY id") == results.rows(live)
    assert stale(results) <= {"plan five"}


def test_reader_sees_staleness_in_a_read_only_transaction(results):
    reader = results.new_role("hexhaven_reader")
    results.execute("SELECT hex_grant('city', %s)", [reader])
    results.execute(REVISE)
    results.execute("SET TRANSACTION READ ONLY")
    with results.as_role(reader):
        assert stale(results) == {"assessment synthetic_quake"}


def test_source_that_the_caller_may_not_read_is_unknown_and_not_fresh(db):
    owner, reader = db.new_role(), db.new_role("hexhaven_reader")
    db.execute(f"CREATE SCHEMA private AUTHORIZATION {owner}")
    with db.as_role(owner):
        db.execute(
            "CREATE TABLE private.people AS SELECT 5 AS value, ST_MakeEnvelope(10, 10, 10.01, 10.01, 4326) AS geom"
        )
        db.execute("SELECT hex_create_study('city', geom) FROM private.people")
        db.execute("SELECT hex_add_layer('city', 'population', 'private.people'), hex_refresh('city')")
        db.execute("SELECT hex_grant('city', %s)", [reader])
    assert {state for _, state in db.rows(STATES)} == {False}
    with db.as_role(reader):
        assert {state for _, state in db.rows(STATES)} == {None}
    db.execute("SET TRANSACTION READ ONLY")
    assert db.rows(STATES) == [("layers", None)]


@pytest.mark.parametrize("call", ["hex_refresh('city', NULL)", "hex_refresh(NULL)"])
def test_null_argument_is_refused(results, call):
    assert results.error(f"SELECT {call}").sqlstate == "22023"


def test_refresh_trains_again_only_when_asked_and_only_what_changed_in_the_same_way(results):
    results.execute("SELECT quake_train('city', 'synthetic_quake', 'curve'), hex_refresh('city')")
    assert results.value("SELECT hex_refresh('city', retrain => true)") == []
    results.execute("DELETE FROM city.source_shelters WHERE ctid IN (SELECT ctid FROM city.source_shelters LIMIT 5)")
    results.execute("SELECT hex_refresh('city')")
    assert results.rows(VERSIONS) == [("quake", 1, "curve"), ("shelter", 1, "boosting")]
    assert "training" in results.value("SELECT hex_refresh('city', retrain => true)")
    assert results.rows(VERSIONS) == [("quake", 1, "curve"), ("shelter", 2, "boosting")]
    assert results.value("SELECT count(DISTINCT features) FROM hexhaven.models WHERE kind = 'shelter'") == 1
    results.execute(
        "SELECT quake_add_report('city', 'synthetic_quake', min(district_id), 77, true) FROM city.districts"
    )
    assert {"training", "assessments"} <= set(results.value("SELECT hex_refresh('city', retrain => true)"))
    assert results.rows(VERSIONS) == [("quake", 2, "curve"), ("shelter", 2, "boosting")]
    assert stale(results) <= {"plan five"}
