"""Files as agencies published them."""

import numpy as np
import pytest


@pytest.fixture
def agency(data):
    return data / "agency_files"


def places(rows):
    return len(set(zip(rows.longitude, rows.latitude, strict=True)))


@pytest.mark.parametrize("keys", [{}, {"crs": "EPSG:5186"}, {"x": "X좌표", "y": "Y좌표", "crs": "EPSG:5186"}])
def test_seoul_is_in_one_place_by_degrees_and_by_its_grid(agency, shelters, keys):
    rows = shelters(agency / "seoul_outdoor_shelters_cp949.csv", encoding="cp949", **keys)
    assert len(rows.source_row) == 1585
    assert (rows.longitude[0], rows.latitude[0]) == pytest.approx((127.002453, 37.499301), abs=1e-6)


def test_funabashi_has_units_and_prose_in_its_capacities(agency, shelters):
    rows = shelters(agency / "funabashi_sites_capacity_text.csv", capacity="想定収容人数")
    assert (len(rows.source_row), places(rows), np.nansum(rows.columns["capacity"])) == (145, 137, 1_731_362)
    assert [issue.source_row for issue in rows.issues] == [132, 146]


def test_takamatsu_stores_numbers_as_text(agency, shelters):
    rows = shelters(agency / "takamatsu_shelters.xlsx", capacity="capacity")
    assert (len(rows.source_row), places(rows), np.nansum(rows.columns["capacity"])) == (193, 190, 48_118)
    assert np.isnan(rows.columns["capacity"]).sum() == 19


def test_ishikawa_has_ten_layers_and_placemarks_with_no_place(agency, shelters, refusal):
    file = agency / "ishikawa_10_layers.kml"
    said = refusal(shelters, file)
    assert "10 layers" in said and "石川県の病院一覧" in said
    rows = shelters(file, layer="指定緊急避難所一覧")
    assert (len(rows.source_row), places(rows), len(rows.issues)) == (1525, 1511, 3)


def test_taiwan_has_shelters_far_from_taiwan(agency, shelters):
    rows = shelters(agency / "taiwan_shelters_bad_coords.csv")
    near = (rows.longitude >= 118) & (rows.longitude <= 122.1) & (rows.latitude >= 21.8) & (rows.latitude <= 26.4)
    assert (len(rows.source_row) + len(rows.issues), near.sum()) == (5973, 5946)


@pytest.mark.parametrize(
    ("file", "district", "value", "count", "people"),
    [
        ("seoul_population_3_header_rows.xls", "동별(2)", "계", 25, 9_667_669),
        ("taiwan_town_population_footnotes.csv", "site_id", "people_total", 368, 23_375_314),
        ("taiwan_town_population_footnotes.csv", "區域別", "年底人口數", 368, 23_375_314),
    ],
)
def test_a_census_table_joins_to_districts_without_its_totals(
    agency, census, folder, load, db, file, district, value, count, people
):
    rows = census(agency / file, district=district, value=value)
    # The outlines are made up: a small square for each district that the table names.
    names = [name for name in rows.columns["district"] if name != "소계"]
    corners = [(121 + n % 20 / 100, 24 + n // 20 / 100) for n in range(len(names))]
    squares = [
        f"POLYGON(({x} {y},{x + 0.009} {y},{x + 0.009} {y + 0.009},{x} {y + 0.009},{x} {y}))" for x, y in corners
    ]
    properties = [{"code": f"d{n}", "name": name} for n, name in enumerate(names)]
    folder.geojson("districts.geojson", *zip(squares, properties, strict=True))
    load(f'[population]\nfile = "{agency / file}"\ndistrict = "{district}"\nvalue = "{value}"')
    assert db.row("SELECT count(value), sum(value) FROM town.layer_population") == (count, people)
