"""ShakeMaps, QuakeML, GeoJSON and ruptures: real ones, odd ones and hostile ones."""

import contextlib
import io
import json
import tracemalloc
import zipfile
from datetime import UTC, datetime
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hexhaven.errors import BadData, HexhavenError, InvalidArgument, NotFound, TooLarge
from hexhaven.quake.shaking import bulletins, rupture, shakemap, untrusted
from hexhaven.quake.shaking.origin import Origin
from tests.events import samples
from tests.events.samples import UNITS, grid_xml, zipped

GRID = grid_xml(nodes=4)
ORIGIN = Origin(longitude=10, latitude=45, magnitude=6.5, depth_km=10)


@pytest.fixture
def formats(data):
    return lambda name: (data / "shakemap_formats" / name).read_bytes()


@pytest.mark.parametrize("name", ["v35_cayman_grid.xml", "v35_lomaprieta_grid.xml", "v4_coso_grid.xml"])
def test_a_real_grid_gives_each_rows_values_at_that_rows_place(formats, name):
    root = ElementTree.fromstring(formats(name))
    names = [field.get("name") for field in root.findall("{*}grid_field")]
    table = dict(zip(names, np.loadtxt(io.StringIO(root.findtext("{*}grid_data"))).T, strict=True))
    found = shakemap.read(formats(name))
    for measure, scale in (("pga", 0.01), ("pgv", 1), ("mmi", 1)):
        expected = table[measure.upper()] * scale
        np.testing.assert_allclose(found.maps[measure].values.ravel(), expected)
        np.testing.assert_allclose(found.maps[measure].at(table["LON"], table["LAT"]), expected, rtol=0.02)
    assert found.origin.magnitude == float(root.find("{*}event").get("magnitude"))


def test_the_raster_form_equals_the_grid_of_the_same_run(formats):
    grid = shakemap.read(formats("v4_coso_grid.xml"), formats("v4_coso_uncertainty.xml"))
    raster = shakemap.read(formats("v4_coso_raster.zip"))
    longitude, latitude, _ = grid.maps["mmi"].sample(5000)
    for measure, tolerance in {
        "pga": {"rtol": 0.01},
        "pgv": {"rtol": 0.01},
        "mmi": {"atol": 0.06},
        "mmi_sd": {"atol": 0.01},
    }.items():
        np.testing.assert_allclose(
            *(form.maps[measure].at(longitude, latitude) for form in (raster, grid)), **tolerance
        )
    assert (raster.origin, grid.source) == (None, "ShakeMap version 5")


@pytest.mark.parametrize(
    "content",
    [
        grid_xml(nodes=4, units={"MMI": "", "PGV": "", "LAT": "", "PGA": "", "LON": ""}),
        grid_xml(nodes=4, units=UNITS | {"PGA": "pctg", "PGV": "cms"}),
        grid_xml(nodes=4, units=UNITS | {"PGA": "g"}, PGA=lambda pga: pga / 100),
        grid_xml(nodes=4, units=UNITS | {"PGA": "ln(g)"}, PGA=lambda pga: np.log(pga / 100)),
        grid_xml(nodes=4, **dict.fromkeys(("LAT", "MMI", "PGA", "PGV"), lambda c: c.reshape(4, 4)[::-1].ravel())),
        b"\xef\xbb\xbf" + GRID.replace(b"\n", b"\r\n"),
        zipped({"download/grid.xml": GRID, "download/rock_grid.xml": b"other", "__MACOSX/._grid.xml": b""}),
    ],
    ids=["order and blank units", "pctg", "g", "ln(g)", "south first", "windows", "zipped"],
)
def test_other_spellings_of_a_grid_give_the_same_values(content):
    found, plain = shakemap.read(content), shakemap.read(GRID)
    for measure in ("pga", "pgv", "mmi"):
        np.testing.assert_allclose(found.maps[measure].values, plain.maps[measure].values, rtol=1e-5)


@pytest.mark.parametrize("centre", [(179.9, -17.0), (-179.8, -17.0)])
def test_a_grid_crosses_the_180th_meridian(centre):
    longitude, latitude = np.array([179.75, 180, -180, -179.65, 0]), np.full(5, -17.2)
    found = shakemap.read(grid_xml(centre, nodes=41)).maps["mmi"].at(longitude, latitude)
    np.testing.assert_allclose(found[:4], samples.true_mmi(longitude, latitude, centre)[:4], atol=0.01)
    assert np.isnan(found[4])


def test_uncertainty_comes_from_its_file_or_else_from_that_of_pga():
    sd = samples.uncertainty_xml(nodes=4)
    for found in (shakemap.read(GRID, sd), shakemap.read(zipped({"grid.xml": GRID, "uncertainty.xml": sd}))):
        assert (found.maps["mmi_sd"].values == 0.4).all()
    old = shakemap.read(grid_xml(units=UNITS | {"STDPGA": "ln(pctg)"}))
    np.testing.assert_allclose(old.maps["mmi_sd"].values, np.hypot(0.66, 0.3 * 3.7 / np.log(10)))
    with pytest.raises(BadData, match="another run"):
        shakemap.read(GRID, samples.uncertainty_xml(nodes=4, version=2))


def _with_doctype(declaration):
    return GRID.replace(b"<shakemap_grid", b"<!DOCTYPE shakemap_grid %s><shakemap_grid" % declaration)


@pytest.mark.parametrize(
    ("content", "error", "words"),
    [
        (GRID[:-60], BadData, "well-formed"),
        (GRID.replace(b'nlat="4"', b'nlat="5"'), BadData, "should have 20 rows, and has 16"),
        (GRID.replace(b"\n9.5 45.5 ", b"\n9.5 45.5 7 "), BadData, "not 5 numbers each"),
        (GRID.replace(b"\n9.5 45.5 ", b"\n9.5 44.5 "), BadData, "do not lie on the grid"),
        (GRID.replace(b'units="%g"', b'units="furlongs"'), InvalidArgument, "not a unit of PGA"),
        (GRID.replace(b'nlon="4"', b'nlon="4e9"'), TooLarge, "past the limit"),
        (samples.uncertainty_xml(nodes=4), BadData, "found 0"),
        (samples.quakeml(), BadData, "not a ShakeMap"),
        (_with_doctype(b'[<!ENTITY a "aa"><!ENTITY b "&a;&a;">]'), BadData, "DOCTYPE"),
        (_with_doctype(b'SYSTEM "other.dtd"'), BadData, "DOCTYPE"),
        (b"<a>" * 100_000, TooLarge, "nests"),
        (b"<a>" + b"<b/>" * 300_000, TooLarge, "elements"),
        (zipped({str(n): b"" for n in range(300)}), TooLarge, "members"),
        (zipped({"grid.xml": zipped({"grid.xml": GRID})}), BadData, "well-formed"),
        (zipped({"grid.xml": GRID}, zipfile.ZIP_BZIP2), BadData, "unusual method"),
        (zipped({"mi.fit": b""}), BadData, "holds no ShakeMap"),
        (zipped({"grid.xml": GRID})[:-30], BadData, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_or_hostile_shakemap_is_refused_with_the_cause(content, error, words):
    with pytest.raises(error, match=words):
        shakemap.read(content)


@pytest.mark.parametrize("claimed", [1000, untrusted.MOST_BYTES + 1])
def test_a_zip_is_never_unpacked_past_its_claim_or_the_limit(claimed):
    content = bytearray(zipped({"grid.xml": bytes(20 * untrusted.MEGABYTE)}))
    size_at = content.rindex(b"PK\x01\x02") + 24
    content[size_at : size_at + 4] = claimed.to_bytes(4, "little")
    tracemalloc.start()
    with pytest.raises((BadData, TooLarge)):
        shakemap.read(bytes(content))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < untrusted.MEGABYTE


def test_real_bulletins_give_their_origins(formats):
    quake = bulletins.read(formats("quakeml_us1000db40.xml"))
    time = datetime(2018, 3, 29, 21, 25, 32, 800_000, UTC)
    assert quake.origin == Origin(
        longitude=151.4404, latitude=-5.4736, magnitude=6.9, depth_km=45.5, time=time, rake=82.45
    )
    assert quake.ids[0] == "us1000db40"
    summary, detail = (bulletins.read(formats(f"{name}_northridge.geojson")) for name in ("feed_query", "detail"))
    assert (summary.origin.magnitude, summary.origin.depth_km, summary.ids) == (6.7, 18.202, detail.ids)
    assert detail.map_urls["grid.xml"].endswith("/ci3144585/atlas/1594159786829/download/grid.xml")
    with pytest.raises(InvalidArgument, match="holds 3 earthquakes"):
        bulletins.read(formats("feed_summary.geojson"))
    assert bulletins.read(formats("feed_summary.geojson"), "at00oxbv2m").origin.magnitude == 4.3


def test_quakeml_gives_the_preferred_origin_with_its_depth_in_km():
    origin = bulletins.read(samples.quakeml()).origin
    assert (origin.longitude, origin.magnitude, origin.depth_km) == (10, 6.5, 12.5)
    assert bulletins.read(samples.quakeml("<type>not existing</type>")).origin is None
    with pytest.raises(BadData, match="preferredOriginID"):
        bulletins.read(samples.quakeml().replace(b">better<", b">gone<"))
    with pytest.raises(NotFound):
        bulletins.read(samples.quakeml(), "other")


@pytest.mark.parametrize(
    "content", [b"[" * 100_000, json.dumps(samples.feature(magnitude=None)).encode(), b"<html/>"], ids=len
)
def test_a_bad_bulletin_is_refused(content):
    with pytest.raises(BadData):
        bulletins.read(content)


_PIECES = st.binary(max_size=4) | st.sampled_from(
    [
        b"nan",
        b"1e999",
        b"1e308",
        b"-",
        b"0",
        b"<",
        b">",
        b'"',
        b"\n",
        b"&a;",
        b"\xff\xff\xff\xff",
        b"null",
        b"[]",
        b"{}",
    ]
)


@st.composite
def damaged(draw, content):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        content = content[:start] + draw(_PIECES) + content[start + draw(st.integers(0, 6)) :]
    return content


_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=5) | st.dictionaries(st.sampled_from(["type", "coordinates", "shakemap"]), inner)
    ),
    max_leaves=8,
)


@st.composite
def replaced(draw, value):
    """The JSON value with one part of it replaced by any other."""
    if not isinstance(value, dict | list) or not value or draw(st.integers(0, 5)) == 0:
        return draw(_JSON)
    copy, key = value.copy(), draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[key] = draw(replaced(value[key]))
    return copy


@settings(max_examples=400)
@given(damaged(GRID) | damaged(zipped({"grid.xml": GRID})) | damaged(samples.raster_zip()))
def test_a_damaged_shakemap_is_read_whole_or_refused(content):
    with contextlib.suppress(HexhavenError):
        assert all(grid.values.shape in ((4, 4), (3, 3)) for grid in shakemap.read(content).maps.values())


_DETAIL = samples.feature(products={"shakemap": [{"contents": {"download/grid.xml": {"url": "/grid.xml"}}}]})


@settings(max_examples=400)
@given(damaged(samples.quakeml()) | replaced(_DETAIL).map(lambda value: json.dumps(value).encode()))
def test_a_damaged_bulletin_is_read_or_refused(content):
    with contextlib.suppress(HexhavenError):
        origin = bulletins.read(content).origin
        assert origin is None or abs(origin.latitude) <= 90


@settings(max_examples=200)
@given(replaced(samples.RUPTURE))
def test_a_damaged_rupture_is_read_or_refused(outline):
    with contextlib.suppress(HexhavenError):
        found = rupture.triangles(outline, ORIGIN)
        assert found is None or np.isfinite(found).all()
