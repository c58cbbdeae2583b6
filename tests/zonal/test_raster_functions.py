import h3
import numpy as np
import pytest
import shapely

from tests.fixtures.zonal import GEOD, assert_same, by_cell, exactextract, ground_area, moved, outlines, put_raster

TWD97 = {"x": 300_000, "y": 2_770_000, "srid": 3826}
EVERY_FIGURE = "sum, mean, sd, min, max, coverage"


def noise(height, width, gaps=0.05):
    random = np.random.default_rng(0)
    return np.where(random.random((height, width)) < gaps, np.nan, random.uniform(1, 100, (height, width)))


def total(db, call):
    return db.value(f"SELECT sum(sum) FROM {call}")


@pytest.mark.parametrize(
    ("x", "y", "size", "srid", "resolution"),
    [(121.5, 25, 0.0004, 4326, 9), (300_000, 2_770_000, 400, 3826, 9), (2e6, 1.1e7, 200, 3857, 8)],
)
def test_statistics_are_those_of_exactextract(db, x, y, size, srid, resolution):
    values = noise(30, 40)
    put_raster(db, "r", values, x, y, size, srid, tile=16)
    found = by_cell(db, EVERY_FIGURE, f"hex_raster_stats('r', {resolution})")
    polygons = outlines(found, srid)
    expected = exactextract(values, x, y, size, polygons, ["sum", "mean", "stdev", "min", "max", "count"])
    expected[:, -1] *= size**2 / shapely.area(polygons)
    np.testing.assert_allclose(list(found.values()), expected, rtol=1e-3, atol=1e-3)
    assert total(db, f"hex_raster_stats('r', {resolution})") == pytest.approx(np.nansum(values), rel=1e-9)


def test_tagged_nodata_is_left_out_and_untagged_is_refused(db):
    values = np.array([[5, 7, -99999]], np.int32)
    put_raster(db, "tagged", values, size=100, nodata=-99999, **TWD97)
    put_raster(db, "untagged", values, size=100, **TWD97)
    assert total(db, "hex_raster_stats('tagged', 9)") == pytest.approx(12)
    error = db.error("SELECT * FROM hex_raster_stats('untagged', 9)")
    assert "negative count" in error.message_primary
    assert "ST_SetBandNoDataValue" in error.message_hint


def test_a_band_flagged_as_all_nodata_has_no_pixels(db):
    put_raster(db, "r", np.array([[5, 7]], np.int32), size=100, nodata=-1, **TWD97)
    db.execute("UPDATE r SET rast = ST_SetBandIsNoData(rast)")
    assert total(db, "hex_raster_stats('r', 9)") is None


def test_heights_may_be_negative_and_counts_may_not(db):
    put_raster(db, "r", np.array([[5, -3]], np.int16), size=100, **TWD97)
    assert total(db, "hex_raster_stats('r', 9)") == pytest.approx(2)
    assert "negative counts" in db.error("SELECT * FROM hex_raster_stats('r', 9, counts => true)").message_primary


@pytest.mark.parametrize("tile", [None, 3])
def test_population_total_survives_cells_smaller_than_pixels(db, tile):
    put_raster(db, "r", np.full((10, 10), 10, np.uint8), size=1000, tile=tile, **TWD97)
    found = by_cell(db, "sum, coverage", "hex_raster_stats('r', 9)")
    assert sum(people for people, _ in found.values()) == pytest.approx(1000, rel=1e-9)
    inner = h3.geo_to_cells(moved(shapely.box(300_300, 2_760_300, 309_700, 2_769_700), 3826, 4326), 9)
    assert {found[cell][1] for cell in inner} == {1}


def test_a_cell_half_off_the_raster_has_the_statistics_of_its_valid_pixels(db):
    cell = h3.latlng_to_cell(25, 121.5, 9)
    [outline] = outlines([cell], 3826)
    x, y = outline.centroid.x, outline.centroid.y
    values = np.full((12, 24), 4.0)
    values[6, 0], values[:, 8:] = np.nan, np.nan
    put_raster(db, "r", values, x, y + 300, 50, 3826)
    found = by_cell(db, "mean, sd, coverage", "hex_raster_stats('r', 9)")
    assert found[cell] == pytest.approx((4, 0, 0.5 - 2500 / outline.area), rel=1e-3)
    [(longitude, latitude)] = shapely.get_coordinates(moved(shapely.Point(x + 900, y), 3826, 4326))
    assert h3.latlng_to_cell(latitude, longitude, 9) not in found


@pytest.mark.parametrize("function", ["hex_raster_stats", "hex_slope_stats"])
@pytest.mark.parametrize("tile", [1, 7, 32])
def test_the_answer_does_not_depend_on_the_tiles(db, function, tile):
    # Both edges of one of the engine's own blocks run through this raster.
    corner = {"x": 2048 * 30 * 5 - 500, "y": 2048 * 30 * 45 + 500, "size": 30, "srid": 3826}
    put_raster(db, "whole", noise(40, 45), **corner)
    put_raster(db, "tiled", noise(40, 45), **corner, tile=tile)
    db.execute("CREATE VIEW shuffled AS SELECT * FROM tiled ORDER BY md5(ctid::text)")
    whole, tiled = (by_cell(db, "mean, sd, min, max, coverage", f"{function}('{t}', 9)") for t in ("whole", "shuffled"))
    assert_same(tiled, whole, rel=1e-12)


@pytest.mark.parametrize(
    ("place", "srid", "size", "resolution"),
    [
        ((121.5, 25), 4326, 1 / 3600, 9),
        ((121.5, 25), 3826, 30, 9),
        ((25, 70), 3857, 2000, 9),
        ((-30, 75), 3413, 700, 6),
        ((179.9, -17), 4326, 0.02, 5),
        ((122.3, 39.1), 32651, 100, 7),
    ],
    ids=["degrees", "metres", "large pixels", "polar", "across 180", "pentagon"],
)
def test_a_cells_figures_owe_nothing_to_pixels_far_from_it(db, place, srid, size, resolution):
    [(x, y)] = shapely.get_coordinates(moved(shapely.Point(place), 4326, srid)) + np.array([-100, 100]) * size
    values = noise(200, 200)
    values[:90] = np.nan
    values[:5, :5] = 1
    put_raster(db, "whole", values, x, y, size, srid, tile=10)
    cells = h3.grid_disk(h3.latlng_to_cell(*place[::-1], resolution), 1)
    db.execute(
        f"""CREATE TABLE part AS SELECT rast FROM whole
        WHERE abs(ST_UpperLeftX(rast) - {x + 95 * size}) < {50 * size} AND ST_UpperLeftY(rast) < {y - 50 * size}"""
    )
    for function, columns in ("hex_raster_stats", EVERY_FIGURE), ("hex_slope_stats", "mean, min, max, coverage"):
        whole, part = (by_cell(db, columns, f"{function}('{table}', {resolution})") for table in ("whole", "part"))
        near = [cell for cell in cells if cell in whole]
        assert len(near) > 3
        np.testing.assert_allclose([part[cell] for cell in near], [whole[cell] for cell in near], rtol=1e-11)


@pytest.mark.parametrize("function", ["hex_raster_stats", "hex_slope_stats"])
def test_a_cells_figures_owe_nothing_to_the_other_cells_in_the_call(db, function):
    put_raster(db, "r", noise(150, 150), size=40, tile=8, **TWD97)
    db.execute("SELECT hex_create_study('s', ST_Transform(ST_Union(rast::geometry), 4326), 9) FROM r")
    tiles = "(SELECT DISTINCT h3_cell_to_parent(cell, 7) FROM s.cells) AS t (tile)"
    tiled = by_cell(db, "mean, max, coverage", f"{tiles}, {function}('r', study => 's', tile => tile)")
    whole = by_cell(db, "mean, max, coverage", f"{function}('r', 9)")
    assert len(tiled) > 300
    np.testing.assert_allclose(list(tiled.values()), [whole[cell] for cell in tiled], rtol=1e-12)


def test_one_raster_too_large_to_be_a_tile_is_read_in_parts(db):
    values = np.random.default_rng(0).integers(0, 9, (520, 2100)).astype(np.uint8)
    put_raster(db, "r", values, size=10, **TWD97)
    assert total(db, "hex_raster_stats('r', 7)") == pytest.approx(values.sum(), rel=1e-9)


def test_tiles_that_overlap_count_each_pixel_once(db):
    put_raster(db, "r", np.ones((4, 4)), 300_000, 2_770_000, 100, 3826)
    put_raster(db, "r", np.ones((4, 4)), 300_200, 2_770_000, 100, 3826)
    assert total(db, "hex_raster_stats('r', 9)") == pytest.approx(24)


def test_tiles_may_differ_in_grid_and_coordinate_system(db):
    put_raster(db, "r", np.ones((4, 4)), size=100, **TWD97)
    put_raster(db, "r", np.ones((5, 5)), 121.6, 25, 0.001)
    put_raster(db, "r", np.ones((6, 6)), 320_000, 2_770_000, 70, 3826, skew=(20, 15), tile=4)
    put_raster(db, "r", np.ones((2, 2)), 121.8, 25, (0.001, -0.001))
    db.execute("INSERT INTO r VALUES (NULL)")
    assert total(db, "hex_raster_stats('r', 9)") == pytest.approx(16 + 25 + 36 + 4)


@pytest.mark.parametrize(
    ("x", "y", "size", "srid", "resolution"),
    [
        (179.9, -16.7, 0.01, 4326, 7),
        (-180, 66, 0.01, 4326, 7),
        (239.9, 40, 0.01, 4326, 7),
        (20037508.342789244 - 20_000, -1.9e6, 1000, 3857, 7),
        (820_000, 8_150_000, 1000, 32760, 7),
        (122.2, 39.2, 0.01, 4326, 8),
        (-10_000, 10_000, 1000, 3031, 7),
        (11_000_000, 4_000_000, 1000, 54009, 7),
        (18_019_000, 10_000, 1000, 54009, 7),
    ],
    ids=["across 180", "from -180", "0 to 360", "mercator", "UTM 60", "pentagon", "pole", "mollweide", "its edge"],
)
def test_totals_are_kept_in_awkward_places(db, x, y, size, srid, resolution):
    values = noise(20, 20, gaps=0)
    put_raster(db, "r", values, x, y, size, srid, tile=8)
    found = by_cell(db, "sum, coverage", f"hex_raster_stats('r', {resolution})")
    assert sum(people for people, _ in found.values()) == pytest.approx(values.sum(), rel=1e-8)
    assert {found[cell][1] for cell in found if set(h3.grid_disk(cell, 2)) <= found.keys()} == {1}


def test_a_raster_that_runs_off_its_map_is_refused(db):
    put_raster(db, "r", np.ones((20, 20)), 18_030_000, 10_000, 1000, 54009)
    assert "edge of its map" in db.error("SELECT * FROM hex_raster_stats('r', 7)").message_primary


def test_a_raster_of_the_world_keeps_its_total_and_is_averaged_by_ground_area(db):
    latitudes = np.repeat(np.arange(89.0, -90, -2)[:, None], 180, axis=1)
    put_raster(db, "r", np.abs(latitudes), -180, 90, 2)
    found = by_cell(db, "sum, mean, coverage", "hex_raster_stats('r', 0)")
    sums, means, coverages = np.transpose(list(found.values()))
    assert len(found) == 122
    assert sums.sum() == pytest.approx(np.abs(latitudes).sum(), rel=1e-4)
    assert coverages.min() > 0.999
    on_a_sphere = np.degrees(np.pi / 2 - 1)
    assert np.average(means, weights=[h3.cell_area(cell) for cell in found]) == pytest.approx(on_a_sphere, rel=1e-3)


@pytest.mark.parametrize(("srid", "size"), [(4326, 0.0005), (3857, 60), (3067, 30), (2393, 900)])
def test_slope_is_the_same_in_any_coordinate_system_with_no_seams_or_holes(db, srid, size):
    [(x, y)] = shapely.get_coordinates(moved(shapely.Point(25, 60.2), 4326, srid))
    columns, rows = np.meshgrid(np.arange(30) + 0.5, np.arange(30) + 0.5)
    places = shapely.get_coordinates(moved(shapely.points(x + columns * size, y - rows * size), srid, 4326))
    azimuths, _, distances = GEOD.inv(*np.broadcast_to([25, 60.2], places.shape).T, *places.T)
    heights = (np.tan(np.radians(20)) * distances * np.cos(np.radians(azimuths - 30))).reshape(30, 30)
    heights[10:13, 14:20] = heights[22, 7] = np.nan
    put_raster(db, "dem", heights, x, y, size, srid, tile=7)
    slopes = by_cell(db, "min, max, coverage", "hex_slope_stats('dem', 9)")
    np.testing.assert_allclose([found[:2] for found in slopes.values()], 20, rtol=1e-4)
    assert_same(
        {cell: found[2] for cell, found in slopes.items()}, by_cell(db, "coverage", "hex_raster_stats('dem', 9)")
    )


def test_slope_is_horns_even_across_the_engines_blocks(db):
    x, y = 2048 * 30 * 5 - 500, 2048 * 30 * 45 + 500
    put_raster(db, "dem", noise(40, 40, gaps=0), x, y, 30, 3826)
    db.execute("CREATE TABLE horn AS SELECT ST_Slope(rast, 1, '64BF') AS rast FROM dem")
    ours, theirs = (
        by_cell(db, "mean", "hex_slope_stats('dem', 10)"),
        by_cell(db, "mean", "hex_raster_stats('horn', 10)"),
    )
    inner = h3.geo_to_cells(moved(shapely.box(x + 130, y - 1070, x + 1070, y - 130), 3826, 4326), 10)
    assert_same({cell: ours[cell] for cell in inner}, {cell: theirs[cell] for cell in inner}, rel=1e-4)


def test_ndvi_is_worked_out_for_each_pixel_before_averaging(db):
    red, infrared = noise(20, 20), noise(20, 20)[::-1] * 2
    put_raster(db, "image", [np.zeros_like(red), infrared, red], size=30, **TWD97)
    put_raster(db, "ready", (infrared - red) / (infrared + red), size=30, **TWD97)
    found = by_cell(db, "mean", "hex_ndvi_stats('image', 9, red => 3, nir => 2)")
    assert_same(found, by_cell(db, "mean", "hex_raster_stats('ready', 9)"), rel=1e-9)


def test_class_shares_are_the_means_of_each_classs_mask(db):
    cover = np.random.default_rng(0).choice([0, 10, 20, 255], (30, 30)).astype(np.uint8)
    put_raster(db, "cover", cover, size=50, nodata=255, tile=8, **TWD97)
    found = by_cell(db, "share", "hex_area_share('cover', 9) WHERE class = '20'")
    polygons = outlines(found, 3826)
    [counts] = exactextract((cover == 20) * 1.0, TWD97["x"], TWD97["y"], 50, polygons, ["sum"]).T
    np.testing.assert_allclose(list(found.values()), counts * 2500 / shapely.area(polygons), rtol=1e-3, atol=1e-5)
    whole = ground_area(moved(shapely.box(300_000, 2_768_500, 301_500, 2_770_000), 3826, 4326))
    areas = dict(db.rows("SELECT class, sum(area_m2) FROM hex_area_share('cover', 9) GROUP BY class"))
    assert areas == pytest.approx({str(value): whole * (cover == value).mean() for value in (0, 10, 20)}, rel=1e-4)


def test_rasters_are_grouped_by_a_class_column(db):
    db.execute("CREATE TABLE r (rast raster, year integer)")
    for year in 2000, 2020:
        put_raster(db, "r", np.full((3, 3), year * 1.0), size=100, **TWD97)
        db.execute("UPDATE r SET year = %s WHERE year IS NULL", [year])
    found = dict(db.rows("SELECT class, sum(sum) FROM hex_raster_stats('r', 9, class => 'year') GROUP BY 1"))
    assert found == pytest.approx({"2000": 18_000, "2020": 18_180})


@pytest.mark.parametrize(
    ("srid", "call", "message"),
    [
        (0, "hex_raster_stats('r', 9)", "has no coordinate system"),
        (4326, "hex_raster_stats('r', 9)", "not a longitude and latitude"),
        (3826, "hex_raster_stats('r', 9, 2)", "no band 2"),
        (3826, "hex_raster_stats('r', 9, NULL)", "must not be NULL"),
        (3826, "hex_area_share('r', 9)", "more than 256 different values"),
        (3826, "hex_line_length('r', 9)", "no geometry column"),
    ],
)
def test_a_raster_that_cannot_be_read_is_refused_with_a_cure(db, srid, call, message):
    put_raster(db, "r", noise(20, 20), 300_000, 2_770_000, 30, srid)
    error = db.error(f"SELECT * FROM {call}")
    assert message in error.message_primary
    assert error.message_hint
