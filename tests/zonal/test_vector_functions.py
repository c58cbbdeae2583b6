from collections import Counter

import h3
import numpy as np
import pytest
import shapely

from tests.fixtures.zonal import GEOD, assert_same, by_cell, ground_area, intersections, moved, put_raster, put_shapes

SQUARE = "POLYGON((121.5 25, 121.52 25, 121.52 25.02, 121.5 25.02, 121.5 25))"
ROAD = "LINESTRING(121.5 25, 121.52 25.01)"


def scatter(place, count, seed=0):
    return place + np.random.default_rng(seed).uniform(-0.02, 0.02, (count, 2))


def lines(place):
    return shapely.linestrings(scatter(place, 60).reshape(-1, 4, 2))


def polygons(place):
    centres = shapely.points(scatter(place, 12))
    return shapely.buffer(centres, np.geomspace(1e-4, 0.01, 12), quad_segs=3) - shapely.buffer(centres, 5e-5)


def grid(db, place, resolution=9):
    """The table `grid`, of cells round a place."""
    db.execute(
        "CREATE TABLE grid AS SELECT cell, h3_cell_to_boundary_geometry(cell) geom FROM h3_grid_disk(%s, 22) AS cell",
        [h3.latlng_to_cell(place[1], place[0], resolution)],
    )


PLACES = pytest.mark.parametrize("place", [(121.5, 25), (18.9, 69.6), (-78.5, 0), (122.3, 39.1)])


@PLACES
def test_line_lengths_are_those_of_geography(db, place):
    put_shapes(db, "s", lines(place))
    grid(db, place)
    expected = dict(db.rows(intersections("s", "grid", "ST_Length(part::geography)")))
    assert_same(by_cell(db, "length_m", "hex_line_length('s', 9)"), expected, floor=0.3)


@PLACES
def test_polygon_sums_and_means_are_shared_by_area(db, place):
    put_shapes(db, "s", polygons(place), people=range(100, 112))
    grid(db, place)
    area = "ST_Area(part::geography)"
    sums, moments, areas = (
        dict(db.rows(intersections("s", "grid", measure)))
        for measure in (f"people * {area} / ST_Area(s.geom::geography)", f"people * {area}", area)
    )
    assert_same(by_cell(db, "sum", "hex_polygon_sum('s', 9, 'people')"), sums, floor=1e-3)
    means = by_cell(db, "mean", "hex_polygon_sum('s', 9, 'people')")
    assert_same(means, {cell: moments[cell] / areas[cell] for cell in means})


def test_points_are_counted_where_h3_puts_them_and_only_known_values_are_averaged(db):
    points = scatter((121.5, 25), 300)
    put_shapes(db, "s", shapely.points(points), height=[5, None, np.nan] * 100)
    cells = [h3.latlng_to_cell(y, x, 8) for x, y in points]
    found = by_cell(db, "count, sum, mean", "hex_point_stats('s', 8, 'height')")
    known = Counter(cells[::3])
    assert found == {
        cell: (n, 5 * known[cell] or None, 5 if known[cell] else None) for cell, n in Counter(cells).items()
    }


def test_the_points_of_a_multipoint_share_its_value(db):
    put_shapes(db, "s", ["MULTIPOINT(10 50, 10.1 50, 10.2 50)"], value=[12])
    assert db.rows("SELECT count, sum, mean FROM hex_point_stats('s', 8, 'value')") == [pytest.approx((1, 4, 12))] * 3


@pytest.mark.parametrize("jump", ["170 40.012, -150 40.012", "85 40.012, -150 40.012"])
def test_an_index_hides_no_row_from_a_study(db, jump):
    db.execute("SELECT hex_create_study('t', ST_MakeEnvelope(-160, 40, -159.98, 40.02, 4326), 8)")
    put_shapes(db, "s", ["LINESTRING(200 40.01, 200.02 40.01)", f"LINESTRING({jump})"])
    db.execute("ALTER TABLE s ALTER geom TYPE geometry(Geometry, 4326)")
    scanned = by_cell(db, "length_m", "hex_line_length('s', study => 't')")
    assert sum(scanned.values()) > 3400
    db.execute("CREATE INDEX ON s USING gist (geom)")
    assert_same(by_cell(db, "length_m", "hex_line_length('s', study => 't')"), scanned)


def test_parts_that_overlap_or_differ_in_dimensions_are_dissolved(db):
    boxes = [shapely.box(10 + step, 50 + step, 10.02 + step, 50.02 + step) for step in (0, 0.01, 0.025)]
    put_shapes(db, "s", [shapely.MultiPolygon(boxes[:2]), "POLYGON EMPTY"])
    db.execute("INSERT INTO s (geom) VALUES (ST_Force3D(ST_GeomFromText(%s, 4326)))", [boxes[2].wkt])
    found = db.value("SELECT sum(area_m2) FROM hex_area_share('s', 8)")
    assert found == pytest.approx(ground_area(shapely.union_all(boxes)), rel=1e-5)


def test_a_building_counts_once_at_its_centroid(db):
    shapes = polygons((121.5, 25))
    put_shapes(db, "s", shapes)
    expected = Counter(h3.latlng_to_cell(point.y, point.x, 10) for point in shapely.centroid(shapes))
    assert by_cell(db, "count", "hex_point_stats('s', 10)") == expected


@pytest.mark.parametrize(
    "cast", ["ST_Transform(geom, 3857)", "ST_Transform(geom, 3826)", "ST_Force4D(geom)::geography"]
)
def test_any_coordinate_system_gives_the_same_answer(db, cast):
    put_shapes(db, "s", shapely.segmentize([*lines((121.5, 25)), *polygons((121.5, 25))], 0.002), value=range(27))
    db.execute(f'CREATE VIEW "Other 視圖" AS SELECT {cast} AS "Shape", value AS "Value" FROM s')
    for figure, function in ("length_m", "hex_line_length"), ("sum", "hex_polygon_sum"), ("count", "hex_point_stats"):
        ours, theirs = (by_cell(db, figure, f"{function}(%s, 9)", table) for table in ('"Other 視圖"', "s"))
        assert_same(ours, theirs, floor=0.3 if figure == "length_m" else 5e-3)


def test_a_long_edge_is_straight_in_its_own_coordinate_system(db):
    put_shapes(db, "parallel", ["LINESTRING(10 60, 14 60)"])
    db.execute("CREATE VIEW arc AS SELECT geom::geography FROM parallel")
    along_parallel = GEOD.geometry_length(shapely.segmentize(shapely.LineString([(10, 60), (14, 60)]), 0.01))
    for table, length, latitude in ("parallel", along_parallel, 60), ("arc", GEOD.inv(10, 60, 14, 60)[2], 60.0151):
        found = by_cell(db, "length_m", f"hex_line_length('{table}', 8)")
        assert sum(found.values()) == pytest.approx(length, rel=1e-6)
        assert h3.latlng_to_cell(latitude, 12, 8) in found


@pytest.mark.parametrize(
    ("srid", "shape"),
    [
        (4326, "POLYGON((179.9 -17, -179.9 -17, -179.9 -16.9, 179.9 -16.9, 179.9 -17))"),
        (4326, "POLYGON((179.9 -17, 180.1 -17, 180.1 -16.9, 179.9 -16.9, 179.9 -17))"),
        (3832, moved(shapely.box(179.9, -17, 180.1, -16.9), 4326, 3832)),
    ],
)
def test_shapes_across_the_180th_meridian_keep_their_totals(db, srid, shape):
    put_shapes(db, "s", [shape], srid, value=[1000])
    db.execute("CREATE VIEW outline AS SELECT ST_Boundary(geom) AS geom FROM s")
    box = shapely.box(179.9, -17, 180.1, -16.9)
    assert db.value("SELECT sum(sum) FROM hex_polygon_sum('s', 7)") == pytest.approx(1000)
    assert db.value("SELECT sum(area_m2) FROM hex_area_share('s', 7)") == pytest.approx(ground_area(box), rel=1e-5)
    assert db.value("SELECT sum(length_m) FROM hex_line_length('outline', 7)") == pytest.approx(
        GEOD.geometry_length(box)
    )


def test_a_polygon_round_the_pole_keeps_its_total(db):
    put_shapes(db, "s", [shapely.Point(0, 0).buffer(50_000)], 3031, value=[1000])
    found = by_cell(db, "sum", "hex_polygon_sum('s', 5)")
    assert sum(found.values()) == pytest.approx(1000)
    assert h3.latlng_to_cell(-90, 0, 5) in found
    assert "round a pole" in db.error("SELECT * FROM hex_area_share('s', 5)").message_primary
    put_shapes(db, "cut", [shapely.box(-180, -90, 180, -89.5)])
    assert by_cell(db, "share", "hex_area_share('cut', 5)")[h3.latlng_to_cell(-90, 0, 5)] == pytest.approx(1, rel=1e-3)


def test_nothing_is_lost_to_points_flat_polygons_or_empty_rows(db):
    flat = "POLYGON((121.5 25, 121.5 25, 121.5 25, 121.5 25))"
    shapes = ["POINT EMPTY", None, SQUARE, ROAD, "MULTIPOINT(121 25, 122 25)", flat, SQUARE, "POLYGON EMPTY"]
    put_shapes(db, "s", shapes, value=[0, 0, 1, 20, 300, 4000, None, 0])
    assert db.value("SELECT sum(sum) FROM hex_polygon_sum('s', 9)") == pytest.approx(4321)


def test_an_empty_source_has_no_rows(db):
    db.execute("CREATE TABLE s (geom geometry, rast raster, value float8)")
    for function in "hex_point_stats", "hex_line_length", "hex_polygon_sum", "hex_raster_stats", "hex_slope_stats":
        assert db.rows(f"SELECT * FROM {function}('s', 9)") == []


def test_ground_under_two_polygons_counts_once_in_the_area_share(db):
    shapes = [*polygons((121.5, 25)), *polygons((121.503, 25))]
    put_shapes(db, "s", shapes)
    put_shapes(db, "dissolved", [shapely.union_all(shapes)])
    grid(db, (121.5, 25))
    share = "ST_Area(part::geography) / ST_Area(c.geom::geography)"
    found = by_cell(db, "share", "hex_area_share('s', 9)")
    assert_same(found, dict(db.rows(intersections("dissolved", "grid", share))), floor=1e-4)
    assert max(found.values()) == 1


def test_classes_split_the_total_and_may_be_null_or_several(db):
    put_shapes(db, "s", [ROAD] * 4, kind=["a,'b\"", "幹線", None, "幹線"], lanes=[1, 2, 2, 3])
    length = GEOD.geometry_length(shapely.from_wkt(ROAD))
    found = dict(db.rows("SELECT class, sum(length_m) FROM hex_line_length('s', 9, 'kind') GROUP BY 1"))
    assert found == pytest.approx({"a,'b\"": length, "幹線": 2 * length, None: length})
    pairs = db.column("SELECT DISTINCT class::text[] FROM hex_line_length('s', 9, 'lanes, kind') ORDER BY 1")
    assert pairs == [["1", "a,'b\""], ["2", "幹線"], ["2", None], ["3", "幹線"]]


@pytest.mark.parametrize(("x", "y"), [(121.5, 25), (179.98, -17)])
def test_a_study_limits_the_cells_and_changes_no_figure(db, x, y):
    db.execute("SELECT hex_create_study('t', ST_MakeEnvelope(%s, %s, %s, %s, 4326), 9)", [x, y, x + 0.015, y + 0.01])
    put_shapes(db, "s", [*lines((x, y)), *polygons((x, y)), shapely.Point(x, y).buffer(0.1)], value=range(28))
    db.execute("ALTER TABLE s ALTER geom TYPE geometry(Geometry, 4326); CREATE INDEX ON s USING gist (geom)")
    put_raster(db, "r", np.random.default_rng(0).random((60, 60)), x - 0.03, y + 0.03, 0.001, tile=4)
    calls = {"hex_line_length('s'": "length_m", "hex_polygon_sum('s'": "sum", "hex_area_share('s'": "share"}
    calls |= {"hex_raster_stats('r'": "sum", "hex_slope_stats('r'": "mean"}
    for call, figure in calls.items():
        everywhere = by_cell(db, figure, f"{call}, 9) WHERE cell IN (SELECT cell FROM t.cells)")
        assert_same(by_cell(db, figure, f"{call}, study => 't')"), everywhere, rel=1e-6)
    kept = db.value("SELECT sum(sum) FROM hex_polygon_sum('s', study => 't', keep_totals => true)")
    assert kept == pytest.approx(
        db.value("SELECT sum(value) FROM s WHERE EXISTS (SELECT FROM t.cells AS c WHERE ST_Intersects(c.geom, s.geom))")
    )


@pytest.mark.parametrize("place", [(121.5, 25), (18.9, 69.6), (179.97, -17)])
@pytest.mark.parametrize("shapes", [lambda place: shapely.points(scatter(place, 50)), lines, polygons])
def test_distances_are_those_of_geography(db, place, shapes):
    found = shapely.segmentize(shapes(place), 0.002)
    put_shapes(db, "s", found, value=range(len(found)))
    cells = h3.grid_disk(h3.latlng_to_cell(place[1], place[0], 9), 4)
    cells += [h3.latlng_to_cell(place[1] + away, place[0] - 360 + 1.5 * away, 7) for away in (0.1, 1, 15)]
    rows = db.rows(
        """
        SELECT distance_m, (SELECT min(ST_Distance(geom::geography, centre)) FROM s),
            (SELECT ST_Distance(geom::geography, centre) FROM s WHERE s.value = d.value)
        FROM hex_distance('s', %s::h3index[], 'value') AS d, h3_cell_to_geography(cell) AS centre
        """,
        cells,
    )
    ours, least, to_chosen = np.transpose(rows)
    assert len(ours) == len(cells)
    np.testing.assert_allclose(ours, least, rtol=1e-3, atol=0.05)
    np.testing.assert_allclose(ours, to_chosen, rtol=1e-3, atol=0.05)


def test_distance_is_given_by_class_and_within_a_limit(db):
    db.execute(f"SELECT hex_create_study('t', 'SRID=4326;{SQUARE}'::geometry, 9)")
    put_shapes(db, "s", ["POINT(121.5 25)", "POINT(121.52 25.02)", "POINT(121.51 25)"], kind=["a", "b", "c"])
    expected = db.rows(
        "SELECT cell::text, kind FROM t.cells, s WHERE kind < 'c' AND ST_DWithin(cell::geography, s.geom, 900)"
    )
    call = "hex_distance('s', 't', class => 'kind', classes => '{a,b}', within_m => 900)"
    assert sorted(db.rows(f"SELECT cell::text, class FROM {call}")) == sorted(expected)


@pytest.mark.parametrize("srid", [4326, 3826, 3857])
def test_an_index_hides_no_row_within_the_limit(db, srid):
    db.execute(
        f"""
        SELECT hex_create_study('t', 'SRID=4326;{SQUARE}'::geometry, 8);
        CREATE TABLE s AS SELECT n, ST_Transform(ST_Project(ST_Point(121.51, 25.01)::geography, 1000 * n, n)::geometry,
            {srid})::geometry(Point, {srid}) AS geom FROM generate_series(1, 60) AS n
        """
    )
    query = "SELECT * FROM hex_distance('s', 't', class => 'n', within_m => 30000) ORDER BY class, cell"
    scanned = db.rows(query)
    assert {int(row[-1]) for row in scanned} >= set(range(1, 31))
    db.execute("CREATE INDEX ON s USING gist (geom)")
    assert db.rows(query) == scanned


def test_they_fill_a_readers_materialized_view_under_an_empty_search_path(db):
    put_shapes(db, "s", [ROAD, SQUARE], value=[1, 2])
    put_raster(db, "r", np.ones((2, 2)), 300_000, 2_770_000, 100, 3826)
    role = db.new_role("hexhaven_reader")
    db.execute(f"CREATE SCHEMA mine AUTHORIZATION {role}")
    with db.as_role(role):
        assert db.error("SELECT * FROM hex_line_length('s', 9)").sqlstate == "42501"
    db.execute(f"GRANT SELECT ON s, r TO {role}")
    with db.as_role(role):
        db.execute(
            """
            CREATE MATERIALIZED VIEW mine.sums AS
            SELECT sum FROM hex_polygon_sum('s', 9) UNION ALL SELECT sum FROM hex_raster_stats('r', 9) WITH NO DATA;
            SET LOCAL search_path = '';
            REFRESH MATERIALIZED VIEW mine.sums
            """
        )
        assert db.value("SELECT sum(sum) FROM mine.sums") == pytest.approx(7)


def test_a_cancel_stops_a_huge_polygon(db):
    put_shapes(db, "s", [shapely.box(100, 20, 120, 40)], value=[1])
    assert db.value("SELECT count(*) FROM hex_polygon_sum('s', 0)")
    db.execute("SET LOCAL statement_timeout = 200")
    assert db.error("SELECT * FROM hex_polygon_sum('s', 12)").sqlstate == "57014"


@pytest.mark.parametrize(
    ("shape", "srid", "call", "message"),
    [
        (ROAD, 0, "hex_line_length('s', 9)", "has no coordinate system"),
        (SQUARE, 0, "hex_area_share('s', 9)", "has no coordinate system"),
        ("POINT(39.9 116.4)", 4326, "hex_point_stats('s', 9)", "swapped"),
        ("POINT(300000 2770000)", 4326, "hex_point_stats('s', 9)", "true coordinate system"),
        ("POINT(1e30 1e30)", 3826, "hex_point_stats('s', 9)", "cannot be put in longitude and latitude"),
        ("CIRCULARSTRING(0 0, 1 1, 2 0)", 4326, "hex_line_length('s', 9)", "ST_CurveToLine"),
        ("POLYGON((0 0, 0.1 0.1, 0.1 0, 0 0.1, 0 0))", 4326, "hex_polygon_sum('s', 8)", "ST_MakeValid"),
        ("POLYGON((0 0, 0.1 0.1, 0.1 0, 0 0.2, 0 0))", 4326, "hex_polygon_sum('s', 8)", "ST_MakeValid"),
        (SQUARE, 4326, "hex_line_length('s', 9)", "has no lines"),
        (ROAD, 4326, "hex_area_share('s', 9)", "has no polygons"),
        (ROAD, 4326, "hex_raster_stats('s', 9)", "has no raster column"),
        (ROAD, 4326, "hex_line_length(NULL, 9)", "must not be NULL"),
        (ROAD, 4326, "hex_line_length('s', NULL)", "from 0 to 15"),
        (ROAD, 4326, "hex_line_length('s', 16)", "from 0 to 15"),
        (ROAD, 4326, "hex_line_length('s', study => 'none')", "does not exist"),
        (ROAD, 4326, "hex_line_length('s', 9, 'knid')", 'Did you mean "kind"?'),
        (ROAD, 4326, "hex_polygon_sum('s', 9, 'kind')", "not a number"),
        (ROAD, 4326, "hex_polygon_sum('s', 9, NULL)", "must not be NULL"),
        (ROAD, 4326, "hex_distance('s', NULL)", "must not be NULL"),
        (ROAD, 4326, "hex_distance('s', ARRAY[5::bigint::h3index])", "not an H3 cell"),
    ],
)
def test_bad_input_is_refused_with_its_cause_and_cure(db, shape, srid, call, message):
    put_shapes(db, "s", [shape], srid, value=[1], kind=["a"])
    error = db.error(f"SELECT * FROM {call}")
    assert message in f"{error.message_primary} {error.message_hint}"
    assert error.message_hint
