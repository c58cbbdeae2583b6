import numpy as np
import psycopg
import pytest
import shapely

SHELTERS = '[shelters]\nfile = "shelters.csv"\n'
LIST = "name,lon,lat,capacity,kind\nSchool,24.94,60.17,100,a\nHall,24.96,60.17,many,b\nLost,,,5,a\n"


def changed(loaded):
    return {layer.role for layer in loaded.layers if layer.changed}


def state(db):
    return db.rows("SELECT role, source, options FROM hexhaven.layers ORDER BY 1, 2"), db.rows("TABLE town.shelters")


def test_a_load_reports_rows_issues_and_coverage(folder, load, db):
    folder.text("shelters.csv", LIST)
    folder.raster("dem.tif", np.ones((40, 20), "int16"), 24.93, 60.19, 0.001)
    loaded = load(SHELTERS + '[elevation]\nfile = "dem.tif"')
    layers = {layer.role: layer for layer in loaded.layers}
    assert (layers["shelters"].rows, layers["shelters"].issues) == (2, {"flagged": 1, "left out": 1})
    assert (layers["elevation"].coverage, layers["population"].coverage) == pytest.approx((0.5, 1), abs=0.01)
    assert any("1 flagged, 1 left out" in line for line in loaded.lines())
    assert db.rows("SELECT source_row, action, ST_X(geom) FROM hexhaven.data_issues ORDER BY 1") == [
        ("3", "flagged", 24.96),
        ("4", "left out", None),
    ]
    assert db.column("SELECT district_id FROM town.districts ORDER BY 1") == ["01", "02"]


def test_only_what_changed_is_loaded_again(folder, load, db):
    folder.text("shelters.csv", LIST)
    load(SHELTERS)
    folder.text("shelters.csv", LIST)
    assert not load(SHELTERS).changed
    folder.text("shelters.csv", LIST.replace("many", "2000"))
    assert changed(load(SHELTERS)) == {"shelters"}
    assert db.row("SELECT sum(capacity), (SELECT count(*) FROM hexhaven.data_issues) FROM town.shelters") == (2100, 1)
    assert changed(load(SHELTERS + "where = \"kind = 'b'\"")) == {"shelters"}
    assert db.column("SELECT name FROM town.shelters") == ["Hall"]


def test_one_layer_can_be_loaded_alone(folder, load, refusal):
    folder.text("shelters.csv", LIST)
    assert changed(load(SHELTERS, only="shelters")) == {"districts", "shelters"}
    assert changed(load(SHELTERS)) == {"population"}
    assert not load("", only="population").changed
    assert 'Did you mean "shelters"' in refusal(load, SHELTERS, only="shelter")


def test_a_layer_that_leaves_the_study_file_goes_and_one_added_in_sql_stays(folder, load, db):
    folder.text("shelters.csv", LIST)
    load(SHELTERS)
    db.execute("CREATE TABLE mine AS SELECT 'SRID=4326;LINESTRING(24 60,25 61)'::geometry AS geom")
    db.execute("SELECT hex_add_layer('town', 'faults', 'mine')")
    assert {layer.role for layer in load().layers} == {"districts", "population", "faults"}
    assert db.row("SELECT to_regclass('town.source_shelters'), count(*) FROM hexhaven.data_issues") == (None, 0)


def test_a_failed_load_leaves_the_study_as_it_was(folder, load, db, refusal):
    folder.text("shelters.csv", LIST)
    load(SHELTERS)
    before = state(db)
    folder.text("shelters.csv", LIST.replace("100", "999"))
    folder.geojson("roads.geojson", "LINESTRING(2 48, 2.1 48)")
    said = refusal(load, SHELTERS + '[roads]\nfile = "roads.geojson"')
    assert '[roads]: "roads.geojson" has nothing in or near the study' in said
    assert state(db) == before


def test_swapped_axes_are_found_out_from_the_study(folder, load, refusal):
    folder.text("shelters.csv", "lon,lat\n60.17,24.94\n")
    folder.geojson("faults.geojson", "LINESTRING(60.5 24, 60.6 25)")
    assert "axes swapped" in refusal(load, SHELTERS)
    assert "axes swapped" in refusal(load, '[faults]\nfile = "faults.geojson"')


def test_swapped_axes_are_found_out_where_some_rows_still_fall_in_the_study(folder, load, refusal):
    folder.districts(west=139.6, south=35.66)
    # Japan's plane grids call the northing X. The last row alone is the other way round.
    folder.text("shelters.csv", "X,Y\n" + "-36500,-20000\n" * 4 + "-24000,-31000\n")
    table = SHELTERS + 'crs = "EPSG:6677"\n'
    assert "axes swapped" in refusal(load, table)
    assert load(table + 'x = "Y"\ny = "X"').changed


def test_users_views_follow_a_reload_even_with_other_columns(folder, load, db, refusal):
    pois = '[pois]\nfile = "pois.csv"'
    folder.text("pois.csv", "class,lon,lat,phone\nschool,24.94,60.17,1\n")
    load(pois)
    db.execute("CREATE VIEW raw WITH (security_barrier) AS SELECT class FROM town.source_pois")
    db.execute("CREATE VIEW clean AS SELECT value FROM town.layer_pois")
    for header, row in (("class,lon,lat,phone", "cafe,24.94,60.17,1"), ("id,class,lon,lat", "1,park,24.94,60.17")):
        folder.text("pois.csv", f"{header}\n{row}\n")
        load(pois)
        assert db.column("TABLE raw") == db.column("TABLE clean") == [row.removeprefix("1,")[:4]]
    assert db.value("SELECT reloptions FROM pg_class WHERE relname = 'raw'") == ["security_barrier=true"]
    db.execute("CREATE VIEW numbered AS SELECT id FROM town.source_pois")
    folder.text("pois.csv", "class,lon,lat\nbank,24.94,60.17\n")
    assert "view numbered" in refusal(load, pois)
    assert db.column("TABLE numbered") == ["1"]


def test_a_role_can_change_from_points_to_a_raster(folder, load, db):
    folder.text("vs30.csv", "lon,lat,vs30\n24.94,60.17,300\n")
    folder.raster("vs30.tif", [[400.0]], 24.9, 60.2, 0.1)
    load('[vs30]\nfile = "vs30.csv"')
    load('[vs30]\nfile = "vs30.tif"')
    assert db.value("SELECT ST_Value(rast, 1, 1) FROM town.layer_vs30") == 400


def test_where_sees_the_files_columns_as_numbers_or_codes(folder, load, db):
    folder.text(
        "shelters.csv", "NAME;LON;LAT;Floors;Ward\nA;24,94;60,17;9;01\nB;24,95;60,17;10;01\nC;24,96;60,17;12;02\n"
    )
    load(SHELTERS + 'where = "floors > 9 AND \\"Ward\\" = \'01\' AND lon > 24"')
    assert db.column("SELECT name FROM town.shelters") == ["B"]
    load(SHELTERS + "where = \"floors LIKE '1%' AND ward <> '01'\"")
    assert db.column("SELECT name FROM town.shelters") == ["C"]


def test_any_name_stays_text(folder, load, db):
    folder.text("it's 100%.csv", 'name,lon,lat,"a""b %s",geom,xmin,\n\'); --,24.94,60.17,1,2,3,4\n')
    start = load.start.replace('"town"', '"Tō kyō\'s \\"%s\\""')
    folder.raster("100%.tif", [[5.0]], 24.9, 60.2, 0.1)
    load('[shelters]\nfile = "it\'s 100%.csv"\n[elevation]\nfile = "100%.tif"', start)
    assert db.execute('SELECT name, "a""b %s" FROM "Tō kyō\'s ""%s""".source_shelters').fetchall() == [("'); --", "1")]
    assert changed(load('[shelters]\nfile = "it\'s 100%.csv"', start)) == set()


def test_only_the_study_and_its_margin_are_read(folder, load, db):
    folder.geojson("roads.geojson", *(f"LINESTRING({x} 60.17, {x + 0.001} 60.17)" for x in (24.94, 25.02, 26)))
    load('[roads]\nfile = "roads.geojson"')
    assert db.column("SELECT source_row FROM town.source_roads ORDER BY 1") == [1, 2]


@pytest.mark.parametrize("where", ["", "where = 'n > 150'"])
def test_nearest_distances_equal_those_from_the_whole_source(folder, load, db, where):
    starts = np.random.default_rng(4).uniform((10, 50), (40, 70), (200, 2))
    lines = [shapely.linestrings([start, start + 0.3]).wkt for start in starts]
    folder.geojson("faults.geojson", *((line, {"n": n}) for n, line in enumerate(lines)))
    load('[faults]\nfile = "faults.geojson"\n' + where)
    query = """SELECT min(ST_Distance(ST_Centroid(c.geom)::geography, f.geom::geography))
        FROM town.cells AS c, {} AS f GROUP BY c.id ORDER BY c.id"""
    whole = db.column(query.format("(SELECT unnest(%s::text[])::geometry AS geom)"), lines[151:] if where else lines)
    assert db.column(query.format("town.layer_faults")) == pytest.approx(whole, rel=1e-9)
    assert db.value("SELECT count(*) FROM town.layer_faults") < 50


def test_a_study_across_the_180th_meridian_reads_both_sides_and_no_more(folder, load, db):
    sides = [shapely.box(179.98, -17, 180, -16.98).wkt, shapely.box(-180, -17, -179.98, -16.98).wkt]
    folder.geojson(
        "districts.geojson", *((wkt, {"code": str(n), "name": "", "people": 1}) for n, wkt in enumerate(sides))
    )
    folder.text("b.csv", "lon,lat\n179.99,-16.99\n-179.99,-16.99\n0.5,-16.99\n180.015,-16.99\n")
    folder.raster("people.tif", np.ones((100, 100), "float32"), 179.5, -16.5, 0.01)
    load('[buildings]\nfile = "b.csv"\n[population]\nfile = "people.tif"')
    assert db.column("SELECT ST_X(geom) FROM town.layer_buildings ORDER BY 1") == pytest.approx(
        [-179.99, -179.985, 179.99]
    )
    pixels = db.rows("SELECT ST_X(geom), ST_Y(geom) FROM town.source_population, ST_PixelAsCentroids(rast)")
    centres = [(round(x, 3), round(y, 3)) for x, y in pixels]
    assert len(set(centres)) == len(centres) < 2000
    assert (min(centres)[0], max(centres)[0]) == (-179.995, 179.995)


def test_changed_districts_are_followed(folder, load, db):
    load()
    identity = db.value("SELECT id FROM hexhaven._studies")
    folder.districts(west=24.94)
    assert "districts" in changed(load())
    assert db.row("SELECT id, ST_XMin(area) FROM hexhaven._studies") == (identity, 24.94)


def test_a_study_is_never_made_anew_unless_that_is_asked_for(folder, load, db, refusal):
    load()
    finer = load.start.replace("= 8", "= 9")
    assert "has resolution 8" in refusal(load, "", finer)
    assert "is real" in refusal(load, "", "synthetic = true" + load.start)
    folder.districts(west=10)
    assert "lies somewhere else" in refusal(load)
    load("", finer, replace=True)
    assert db.value("SELECT resolution FROM hexhaven.studies") == 9


def test_a_study_made_in_sql_is_left_alone(load, db, refusal):
    db.execute("SELECT hex_create_study('town', ST_MakeEnvelope(24.93, 60.16, 24.94, 60.17, 4326), 8)")
    said = refusal(load)
    assert "was not made from a study file" in said and "--replace" in said


def test_a_users_table_is_never_overwritten(folder, load, db, refusal):
    load()
    db.execute("CREATE TABLE town.source_shelters AS SELECT 1 AS mine")
    folder.text("shelters.csv", LIST)
    assert "is in the way" in refusal(load, SHELTERS)


def test_layers_can_be_the_users_own_tables(load, db, refusal):
    db.execute("CREATE TABLE \"My sites\" AS SELECT 24.94 AS east, 60.17 AS north, 'Hall' AS title")
    table = '[shelters]\ntable = \'"My sites"\'\nx = "east"\ny = "north"\nname = "title"'
    load(table)
    assert db.column("SELECT name FROM town.shelters") == ["Hall"]
    assert not load(table).changed
    assert "table nothing does not exist" in refusal(load, '[roads]\ntable = "nothing"')


def test_an_analyst_loads_with_no_search_path_and_owns_what_a_superuser_adds(folder, load, db, refusal):
    owner, other = db.new_role(), db.new_role()
    db.execute("SET LOCAL search_path = ''")
    with db.as_role(owner):
        load()
    folder.text("shelters.csv", LIST)
    with db.as_role(other), pytest.raises(psycopg.errors.DuplicateObject):
        load(SHELTERS)
    load(SHELTERS)
    assert db.column("SELECT DISTINCT tableowner FROM pg_tables WHERE schemaname = 'town'") == [owner]


def test_a_second_run_imports_no_reader_and_a_reload_blocks_no_reader(folder, own_db, cli, tmp_path):
    folder.text("shelters.csv", LIST)
    folder.raster("dem.tif", [[5.0]], 24.9, 60.2, 0.1)
    path = folder.study(SHELTERS + '[elevation]\nfile = "dem.tif"').path
    home = str(tmp_path / "home")
    assert "shelters" in cli("load", path, db=own_db.url, HEXHAVEN_HOME=home).stdout
    again = cli("load", path, db=own_db.url, HEXHAVEN_HOME=home, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in again.stderr.splitlines()}
    assert "Nothing has changed" in again.stdout and "psycopg" in imported
    assert not imported & {"pyarrow", "pandas", "pyogrio", "rasterio", "shapely", "pyproj", "osmium"}
    folder.text("shelters.csv", LIST.replace("100", "150"))
    with own_db.transaction():
        # A lock that would block this open reader would in turn wait for it, and time out.
        own_db.execute("SELECT FROM town.shelters, town.source_shelters, town.layer_elevation")
        cli("load", path, "shelters", db=own_db.url, PGOPTIONS="-c lock_timeout=2s")
    assert own_db.value("SELECT sum(capacity) FROM town.shelters") == 150


@pytest.mark.parametrize(("in_file", "in_key"), [("n\u0303", "\xf1"), ("\xf1", "n\u0303")])
def test_a_condition_finds_an_accent_however_it_is_composed(folder, load, db, in_file, in_key):
    folder.text("s.csv", f"a{in_file}o,lon,lat\nNi{in_file}o,24.94,60.17\nOther,24.95,60.17\n")
    load(f"[shelters]\nfile = 's.csv'\nusable = \"a{in_key}o = 'Ni{in_key}o'\"")
    assert db.column("SELECT usable FROM town.shelters ORDER BY id") == [True, False]
