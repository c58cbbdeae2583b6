import csv

import pytest

BOW_TIE = "POLYGON((121.51 25.01, 121.52 25.02, 121.52 25.01, 121.51 25.02, 121.51 25.01))"
SPOT = "POINT(121.52 25.02)"


@pytest.fixture(params=["mine", "s.source_it"], ids=["users table", "loaded table"])
def source(request):
    return request.param


def load(town, source, role, columns, *rows):
    numbered = [(n, *row) for n, row in enumerate(rows, 1)]
    town.table(source, f"source_row bigint PRIMARY KEY, {columns}, geom geometry(Geometry, 4326)", *numbered)
    town.add(role, source, loaded=source != "mine")


def test_faults_are_repaired_or_left_out_and_listed(town, source):
    load(
        town, source, "buildings", "height text",
        ("3", SPOT), ("3", SPOT), ("4", SPOT), ("5", BOW_TIE), ("6", None), ("7", "POINT(0 0)"),
        ("8", "POINT(25.02 121.52)"), ("9", "LINESTRING(121.5 25, 121.6 25)"), ("tall", "POINT(121.53 25.02)"),
    )  # fmt: skip
    expected = [
        ("2", "left out", "is a duplicate: it is identical to row 1"),
        ("4", "repaired", "is not valid: self-intersection"),
        ("5", "left out", "has no geometry"),
        ("6", "left out", "lies at 0, 0, which stands for a missing position"),
        ("7", "left out", "x = 25.02, y = 121.52 is not a longitude and latitude: the axes look swapped"),
        ("8", "left out", "is a linestring, not a point or polygon"),
        ("9", "repaired", 'height "tall" is not a usable number, so it counts as unknown'),
    ]
    for _ in range(2):
        assert town.issues("buildings") == expected
        assert town.db.column("SELECT height_m FROM s.layer_buildings ORDER BY 1") == [3, 4, 5, None]
        assert town.db.value("SELECT sum(ST_Area(geom)) FROM s.layer_buildings") == pytest.approx(5e-5)
        assert not town.refresh()
        town.add("buildings", source, loaded=source != "mine")
    assert town.db.value(f"SELECT count(*) FROM {source}") == (9 if source == "mine" else 4)


def test_issues_go_when_the_source_is_mended_or_removed(town, source):
    load(town, source, "hazards", "name text", ("a", BOW_TIE))
    town.db.execute(f"DELETE FROM {source}; INSERT INTO {source} VALUES (1, 'a', 'SRID=4326;{SPOT}'), (2, 'b', NULL)")
    town.add("hazards", source, loaded=source != "mine")
    assert town.issues("hazards") == [("2", "left out", "has no geometry")]
    town.db.execute("SELECT hex_remove_layer('s', 'hazards')")
    assert town.issues("hazards") == []
    assert town.db.value("SELECT to_regclass(%s) IS NULL", source) == (source != "mine")


def test_doubled_road_counts_once_as_its_highest_class_but_a_bridge_over_it_stays(town, source):
    there, back = "LINESTRING(121.51 25.01, 121.52 25.01)", "LINESTRING(121.52 25.01, 121.51 25.01)"
    load(
        town,
        source,
        "roads",
        "class text, bridge text",
        ("minor", "F", there),
        ("primary", None, back),
        ("minor", "yes", there),
    )
    assert town.db.rows("SELECT class, bridge FROM s.layer_roads ORDER BY bridge") == [
        ("main", False),
        ("branch", True),
    ]
    assert town.issues("roads") == [("1", "left out", "is a duplicate: it runs along the same course as row 2")]


def test_a_stretch_that_two_roads_share_counts_once_for_the_higher_class(town, source):
    load(
        town, source, "roads", "class text, bridge text",
        ("minor", None, "LINESTRING(121.51 25.01, 121.52 25.01, 121.53 25.01, 121.54 25.01)"),
        ("primary", None, "LINESTRING(121.53 25.02, 121.53 25.01, 121.52 25.01)"),
        ("minor", "yes", "LINESTRING(121.51 25.01, 121.52 25.01)"),
        ("minor", None, "LINESTRING(121.54 25.01, 121.53 25.01, 121.53 25.02)"),
    )  # fmt: skip
    lengths = "SELECT source_row, round(ST_Length(geom) * 100) FROM s.layer_roads ORDER BY 1"
    assert town.db.rows(lengths) == [("1", 2), ("2", 2), ("3", 1)]
    assert town.issues("roads") == [
        ("1", "repaired", "has 1009 m that is drawn twice, and counts once"),
        ("4", "left out", "is a duplicate: it runs along other roads all the way"),
    ]
    town.db.execute(f"DELETE FROM {source} WHERE source_row IN (2, 4)")
    assert town.refresh()
    assert (town.db.rows(lengths), town.issues("roads")) == ([("1", 3), ("3", 1)], [])


@pytest.mark.parametrize(
    ("role", "view", "place"),
    [
        ("shelters", "shelters", SPOT),
        ("buildings", "layer_buildings", SPOT),
        ("roads", "layer_roads", "LINESTRING(121.51 25.01, 121.52 25.01)"),
    ],
)
def test_a_record_in_two_sources_counts_once_and_returns_when_the_first_is_removed(town, source, role, view, place):
    town.table("first", "name text, height integer, geom geometry", ("a", 3, place))
    town.add(role, "first")
    load(town, source, role, "name text, height text, bridge text", ("a", "3", None, place), ("b", "4", "yes", place))
    assert town.db.value(f"SELECT count(*) FROM s.{view}") == 2
    assert [issue[:2] for issue in town.issues(role)] == [("1", "left out")]
    town.db.execute("SELECT hex_remove_layer('s', %s, 'first')", [role])
    assert (town.db.value(f"SELECT count(*) FROM s.{view}"), town.issues(role)) == (2, [])


def test_a_generated_uuid_does_not_tell_records_apart(town):
    town.table("sites", "geom geometry, id uuid PRIMARY KEY DEFAULT gen_random_uuid()", (SPOT,), (SPOT,))
    town.add("shelters", "sites")
    assert town.db.value("SELECT count(*) FROM s.shelters") == 1


@pytest.mark.parametrize(("role", "key"), [("shelters", "capacity"), ("population", "value")])
def test_people_written_with_a_point_for_thousands_are_refused(town, role, key):
    town.table("counts", "n text, geom geometry", ("1.200", SPOT), ("350", SPOT))
    assert '"1.200"' in town.refusal(role, "counts", **{key: "n"})
    town.db.execute("UPDATE counts SET n = '3.5' WHERE n = '350'")
    town.add(role, "counts", **{key: "n"})
    assert town.db.value(f"SELECT sum({key}) FROM s.layer_{role}") == pytest.approx(4.7)


def test_identical_households_are_both_counted_but_a_repeated_area_is_not(town, source):
    area = "POLYGON((121.51 25.01, 121.52 25.01, 121.52 25.02, 121.51 25.01))"
    load(town, source, "population", "value integer", (3, SPOT), (3, SPOT), (100, area), (100, area))
    assert town.db.value("SELECT sum(value) FROM s.layer_population") == 106
    assert [issue[:2] for issue in town.issues("population")] == [("2", "flagged"), ("4", "left out")]


def test_census_joins_by_code_or_name_and_totals_are_never_summed_in(town):
    town.table(
        "census",
        "place text, people text",
        ("Total", "30"),
        ("1", "10"),
        ("shire, EAST", "20"),
        ("Elsewhere", "5"),
        ("Note", "…"),
    )
    town.add("population", "census", district="place", value="people")
    found = "SELECT name, value FROM s.layer_population AS l JOIN s.districts AS d ON d.geom = l.geom ORDER BY 2"
    assert town.db.rows(found) == [("West", 10), ("East", 20)]
    reasons = {reason for _, action, reason in town.issues("population") if action == "left out"}
    assert {'"Total" is a total row', '"Elsewhere" matches no district'} < reasons


def test_district_with_two_rows_gets_neither_and_is_not_covered(town):
    town.table("incomes", "place text, value integer", ("West", 10), ("East", 20), ("02", 90))
    town.add("gdp", "incomes", district="place")
    assert town.db.column("SELECT value FROM s.layer_gdp") == [10]
    assert town.db.value("SELECT share FROM hexhaven.layer_coverage") == pytest.approx(0.5)
    assert [action for _, action, _ in town.issues("gdp")] == ["left out", "left out", "flagged"]
    assert "matches a district" in town.refusal("gdp", "incomes", district="value")


def test_national_census_finds_taipeis_districts_though_their_names_repeat(real_study, data):
    db = real_study("taipei")
    with (data / "agency_files" / "taiwan_town_population_footnotes.csv").open(encoding="utf-8-sig") as file:
        towns = {row["site_id"]: row["people_total"] for row in csv.DictReader(file) if row["people_total"].isdigit()}
    db.execute(
        "CREATE TABLE towns AS SELECT * FROM unnest(%s::text[], %s::text[]) AS t (town, value)",
        [list(towns), list(towns.values())],
    )
    db.execute("""SELECT hex_add_layer('taipei', 'gdp', 'towns', '{"district": "town"}')""")
    expected = [int(people) for town, people in towns.items() if town.startswith(("臺北市", "新北市", "基隆市"))]
    assert len(expected) == 48
    assert db.column("SELECT value FROM taipei.layer_gdp ORDER BY 1") == sorted(expected)
