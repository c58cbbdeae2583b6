import h3
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

BOX = "SRID=4326;POLYGON((121.5 25, 121.56 25, 121.54 25.05, 121.5 25.04, 121.5 25))"
TRUE_KM2 = "SELECT sum(ST_Area(ST_Segmentize(geom, 0.001)::geography)) / 1e6 FROM {}.districts"


def create(db, area, resolution, name="s"):
    db.execute("SELECT hex_create_study(%s, %s::geometry, %s)", [name, area, resolution])


def assert_nothing_is_lost(db, study="s"):
    parts = db.value(f"SELECT sum(area_km2) FROM {study}.cell_districts")
    assert parts == pytest.approx(db.value(TRUE_KM2.format(study)), rel=1e-3)
    assert db.value(f"SELECT bool_and(ST_IsValid(geom)) FROM {study}.cells")


def test_grid_is_every_cell_that_overlaps_the_boundary(db):
    create(db, BOX, 9)
    area = shapely.from_wkt(BOX.partition(";")[2])
    expected = {
        cell
        for cell in h3.grid_disk(h3.latlng_to_cell(25.02, 121.53, 9), 25)
        if area.intersects(shapely.Polygon([point[::-1] for point in h3.cell_to_boundary(cell)]))
    }
    assert set(db.column("SELECT cell::text FROM s.cells")) == expected
    pairs = {(cell, other) for cell in expected for other in h3.grid_ring(cell, 1) if other in expected}
    assert sorted(db.rows("SELECT cell::text, neighbour::text FROM s.adjacency")) == sorted(pairs)


def test_cell_areas_are_on_the_ellipsoid(db):
    create(db, "SRID=4326;POLYGON((20 70, 20.1 70, 20.1 70.03, 20 70))", 8)
    assert db.value("SELECT max(abs(area_km2 * 1e6 / ST_Area(geom::geography) - 1)) FROM s.cells") < 1e-5


def test_a_cell_is_split_between_districts_and_named_for_the_larger_part(town):
    wrong = """
        SELECT count(*) FROM s.cells AS c CROSS JOIN s.districts AS d
        LEFT JOIN s.cell_districts AS p ON p.id = c.id AND p.district_id = d.district_id,
        LATERAL (SELECT ST_Area(ST_Intersection(c.geom, d.geom)::geography) / 1e6 AS km2) AS a
        WHERE abs(coalesce(p.area_km2, 0) - km2) > 1e-3 OR c.district_id <> d.district_id AND km2 > c.area_km2 / 2"""
    assert town.db.value(wrong) == 0
    assert town.db.value("SELECT count(*) - count(DISTINCT id) FROM s.cell_districts") > 5


@settings(max_examples=12)
@given(x=st.floats(-180, 180), y=st.floats(-80, 80), resolution=st.integers(5, 13))
def test_no_ground_is_lost_anywhere_on_earth(db, x, y, resolution):
    side = h3.average_hexagon_edge_length(resolution) / 111 * 25
    with db.transaction(force_rollback=True):
        create(db, f"SRID=4326;POLYGON(({x} {y}, {x + side} {y}, {x} {y + side}, {x} {y}))", resolution)
        assert_nothing_is_lost(db)


def test_bow_tie_is_repaired_and_listed(db):
    create(db, "SRID=4326;POLYGON((121.5 25, 121.6 25.1, 121.6 25, 121.5 25.1, 121.5 25))", 8)
    assert db.value("SELECT ST_Area(geom) FROM s.districts") == pytest.approx(0.005)
    assert db.rows("SELECT action, reason FROM hexhaven.data_issues") == [
        ("repaired", "is not valid: self-intersection")
    ]
    assert_nothing_is_lost(db)


def test_country_at_resolution_12_is_refused_with_one_that_fits(db):
    db.execute("SET LOCAL statement_timeout = '10s'")
    error = db.error("SELECT hex_create_study('s', ST_MakeEnvelope(80, 27, 88, 29, 4326), 12)")
    assert error.sqlstate == "54000"
    assert "Use resolution 9" in error.message_hint


def test_cell_limit_can_be_set(db):
    assert (
        "limit is 10" in db.error("""SELECT hex_create_study('s', %s, 9, '{"max_cells": 10}')""", BOX).message_primary
    )


def test_coordinate_system_does_not_change_the_cells_but_must_be_known(db):
    create(db, BOX, 9)
    db.execute("SELECT hex_create_study('m', ST_Transform(%s::geometry, 3857))", [BOX])
    assert db.rows("SELECT id FROM s.cells ORDER BY id") == db.rows("SELECT id FROM m.cells ORDER BY id")
    error = db.error("SELECT hex_create_study('n', ST_SetSRID(%s::geometry, 0))", BOX)
    assert "no coordinate system" in error.message_primary
    assert "x runs from 121.5 to 121.56" in error.message_detail


@pytest.mark.parametrize("resolution", [0, 8])
def test_fifty_metre_square_has_a_cell(db, resolution):
    db.execute(
        "SELECT hex_create_study('s', ST_MakeEnvelope(300000, 2770000, 300050, 2770050, 3826), %s)", [resolution]
    )
    assert db.value("SELECT count(*) FROM s.cells") >= 1


def test_area_drawn_along_cell_edges_has_only_those_cells(db):
    disk = "h3_grid_disk('8931aa42837ffff', 3)"
    db.execute(f"SELECT hex_create_study('s', ST_Union(h3_cell_to_boundary_geometry(c))) FROM {disk} AS c")
    assert db.value("SELECT count(*) FROM s.cells") == 37


@pytest.mark.parametrize(
    "area",
    [
        "ST_MakeEnvelope(179.9, -17, 180.1, -16.9, 4326)",
        "ST_MakeEnvelope(179.9, -17, -179.9, -16.9, 4326)",
        "ST_Transform(ST_MakeEnvelope(179.9, -17, 180.1, -16.9, 4326), 3832)",
        "ST_Collect(ST_MakeEnvelope(179.9, -17, 180, -16.9, 4326), ST_MakeEnvelope(-180, -17, -179.9, -16.9, 4326))",
    ],
)
def test_area_across_the_180th_meridian(db, area):
    db.execute(f"SELECT hex_create_study('s', {area}, 7)")
    assert db.value("SELECT sum(area_km2) FROM s.cell_districts") == pytest.approx(235.7, rel=1e-3)
    assert_nothing_is_lost(db)
    assert db.value("SELECT max(ST_Area(geom)) FROM s.cells") < 0.001
    across = """SELECT count(*) FROM s.adjacency AS n JOIN s.cells AS a ON a.cell = n.cell
        JOIN s.cells AS b ON b.cell = n.neighbour WHERE a.longitude > 0 AND b.longitude < 0"""
    assert db.value(across) > 5


@pytest.mark.parametrize("resolution", [7, 8])
def test_area_around_a_pentagon(db, resolution):
    pentagon = h3.get_pentagons(resolution)[0]
    y, x = h3.cell_to_latlng(pentagon)
    db.execute("SELECT hex_create_study('s', ST_Buffer(ST_Point(%s, %s, 4326), 0.15), %s)", [x, y, resolution])
    assert_nothing_is_lost(db)
    assert db.value("SELECT count(*) FROM s.adjacency WHERE cell = %s", pentagon) == 5


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("'s', ST_MakeEnvelope(39.9, 116.4, 40, 116.5, 4326)", "swapped"),
        ("'s', ST_MakeEnvelope(300000, 2770000, 301000, 2771000, 4326)", "coordinate system"),
        ("'s', ST_MakeEnvelope(0, 86, 1, 87, 4326), 5", "latitude 87"),
        ("'s', ST_Point(121, 25, 4326)", "is a point, not a polygon"),
        ("'s', NULL::geometry", "no geometry"),
        ("'s', NULL::regclass", "NULL"),
        (f"'s', '{BOX}', 16", "from 0 to 15"),
        (f"'s', '{BOX}', NULL", "not NULL"),
        (f"NULL, '{BOX}'", "cannot name a study"),
        (f"'s', '{BOX}', 9, '[]'", "JSON object"),
    ],
)
def test_bad_study_is_refused_with_the_cause(db, arguments, said):
    error = db.error(f"SELECT hex_create_study({arguments})")
    assert said in f"{error.message_primary} {error.message_detail} {error.message_hint}"
