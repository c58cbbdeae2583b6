import pytest


def test_refresh_follows_the_districts_source_and_keeps_ids(town):
    db = town.db
    assert not town.refresh()
    db.execute("DELETE FROM wards WHERE code = '01'")
    db.execute("INSERT INTO wards VALUES ('00', 'North', 'Shire', ST_MakeEnvelope(121.55, 25.05, 121.6, 25.1, 4326))")
    assert town.refresh()
    db.execute("SELECT hex_create_study('fresh', 'wards', 8)")
    assert db.rows("SELECT * FROM s.cells ORDER BY id") == db.rows("SELECT * FROM fresh.cells ORDER BY id")
    assert db.rows("SELECT id, district_id FROM s.districts ORDER BY id") == [(2, "02"), (3, "00")]
    assert db.value("SELECT ST_YMax(area) FROM hexhaven._studies WHERE name = 's'") == 25.1
    assert not town.refresh()


def test_districts_outlive_their_source_and_can_be_replaced(town):
    town.db.execute("CREATE TEMP TABLE west AS SELECT * FROM wards WHERE code = '01'; DROP TABLE wards")
    assert not town.refresh()
    town.add("districts", "west")
    assert town.db.column("SELECT DISTINCT district_id FROM s.cells") == ["01"]
    assert not town.refresh()


def test_coarser_study_that_grows_over_a_finer_one_is_asked_first(town):
    town.db.execute("SELECT hex_create_study('far', ST_MakeEnvelope(122.5, 25, 122.51, 25.01, 4326), 9)")
    direct = "SELECT direct FROM hexhaven._studies WHERE name = 'far'"
    assert town.db.value(direct)
    town.db.execute("UPDATE wards SET geom = ST_Translate(geom, 1, 0)")
    town.refresh()
    assert not town.db.value(direct)


@pytest.mark.parametrize(("people", "total"), [((70, 70), 70), ((30, 40), 70)])
def test_parts_of_one_district_are_joined(town, people, total):
    town.table(
        "parts", "code text, people integer, geom geometry",
        ("a", people[0], "POLYGON((10 10, 10.01 10, 10 10.01, 10 10))"),
        ("a", people[1], "POLYGON((10.1 10, 10.11 10, 10.1 10.01, 10.1 10))"),
    )  # fmt: skip
    town.add("districts", "parts", population="people")
    assert town.db.rows("SELECT population, ST_NumGeometries(geom) FROM s.districts") == [(total, 2)]
    assert "2 rows" in town.issues("districts")[0][2]


def test_id_that_two_districts_share_is_refused(town):
    assert '"East" and "West" both have the id "Shire"' in town.refusal("districts", "wards", id="county")


def test_without_codes_names_are_the_ids_unless_they_repeat(town):
    town.db.execute("CREATE VIEW named AS SELECT name, geom FROM wards")
    town.add("districts", "named")
    assert town.db.column("SELECT district_id FROM s.districts ORDER BY 1") == ["East", "West"]
    town.db.execute("UPDATE wards SET name = 'Twin'")
    town.refresh()
    assert town.db.column("SELECT district_id FROM s.districts ORDER BY 1") == ["1", "2"]


def test_district_that_overlaps_others_is_flagged(town):
    assert town.issues("districts") == []
    town.db.execute("UPDATE wards SET geom = ST_Translate(geom, -0.025, 0) WHERE code = '02'")
    town.refresh()
    assert [action for _, action, reason in town.issues("districts") if "overlaps" in reason] == ["flagged"] * 2


def test_county_listed_beside_its_towns_is_refused(town):
    town.db.execute("CREATE TABLE levels AS TABLE wards UNION ALL SELECT '0', 'Shire', NULL, ST_Union(geom) FROM wards")
    assert "district 0 Shire is made up of other districts" in town.refusal("districts", "levels")
    town.add("districts", "levels", where="code <> '0'")
