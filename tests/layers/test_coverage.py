import pytest

SHARE = "SELECT share FROM hexhaven.layer_coverage"


def scatter(town, east, step=0.005):
    town.db.execute(
        f"""CREATE TABLE houses AS SELECT x, y
            FROM generate_series(121.5, {east}, {step}) AS x, generate_series(25, 25.05, {step}) AS y"""
    )


def test_rows_that_fill_part_of_the_study_cover_that_part(town):
    scatter(town, 121.53)
    town.add("buildings", "houses")
    assert town.db.value(SHARE) == pytest.approx(0.33, abs=0.03)


def test_district_that_is_mostly_covered_is_covered_whole(town):
    scatter(town, 121.59)
    town.add("buildings", "houses", where="x < 121.51")
    assert town.db.value(SHARE) == pytest.approx(1)


def test_a_few_rows_are_no_sign_that_the_rest_is_unmapped(town):
    scatter(town, 121.5, step=0.04)
    town.add("buildings", "houses")
    assert town.db.value(SHARE) == pytest.approx(1)


@pytest.mark.parametrize("extent", [[121, 24, 121.52, 26], "POLYGON((121 24, 121.52 24, 121.52 26, 121 26, 121 24))"])
def test_given_extent_is_the_coverage(town, extent):
    scatter(town, 121.6)
    town.add("buildings", "houses", extent=extent)
    assert town.db.value(SHARE) == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("grid", "share"),
    [
        ("4, 10, 121.5, 25.1, 0.01, -0.01, 0, 0, 4326", 0.4),
        ("360, 181, -180, 90.5, 1, -1, 0, 0, 4326", 1),
        ("36, 18, -18041000, 9020000, 1002278, -1002222, 0, 0, 954009", 1),
    ],
)
def test_raster_covers_its_footprint_even_if_that_is_the_world(town, grid, share):
    town.db.execute(
        f"""
        INSERT INTO spatial_ref_sys (srid, proj4text) VALUES (954009, '+proj=moll +datum=WGS84');
        CREATE TABLE dem AS SELECT ST_AddBand(ST_MakeEmptyRaster({grid}), '32BF'::text, 1) AS rast
        """
    )
    town.add("elevation", "dem")
    assert town.db.value(SHARE) == pytest.approx(share)


def test_hazard_map_covers_only_the_districts_that_it_maps(town):
    spilling = "POLYGON((121.53 25, 121.5501 25, 121.5501 25.05, 121.53 25.05, 121.53 25))"
    town.table("floods", "geom geometry", (spilling,))
    town.add("hazards", "floods")
    assert town.db.value(SHARE) == pytest.approx(0.5)
