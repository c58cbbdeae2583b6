"""Properties of the array code, anywhere on Earth."""

import h3
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from hexhaven.zonal import lattice, pixels, totals, wkb
from hexhaven.zonal.paths import Paths
from hexhaven.zonal.shapes import Batch, Target, measure, share_out
from tests.fixtures.zonal import GEOD, ground_area

PENTAGONS = [h3.cell_to_latlng(cell)[::-1] for cell in h3.get_pentagons(0)]

seeds = st.integers(0, 2**32)
places = st.tuples(st.floats(-180, 180), st.floats(-75, 75)) | st.sampled_from([*PENTAGONS, (180, 0), (-180, 66)])


def names(keys, resolution):
    def locate(places):
        return np.array([int(h3.latlng_to_cell(y, x, resolution), 16) for x, y in places], np.int64)

    return [f"{cell:x}" for cell in lattice.cells(keys, resolution, locate)]


def blob(place, resolution, seed):
    """A jagged polygon a few cells wide, with a hole."""
    random = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)[:: random.choice([1, -1])]
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) * np.degrees(lattice.spacing(resolution))
    shell, hole = (place + ring * random.uniform(*radii, (len(ring), 1)) for radii in ((2, 4), (0.5, 1.8)))
    return shapely.Polygon(shell, [hole])


def added_up(parts, resolution, figure):
    found = {}
    for part in totals.gathered(parts):
        for cell, amount in zip(names(part.keys, resolution), part.figures[figure], strict=True):
            found[cell] = found.get(cell, 0) + amount
    return found


def batch(shapes, values=None):
    values = np.ones(len(shapes)) if values is None else np.array(values, float)
    return Batch(Paths.read(shapely.to_wkb(shapes)), values, np.zeros(len(shapes), np.int64))


@pytest.mark.parametrize("resolution", range(16))
def test_points_fall_in_the_cells_that_h3_gives(resolution):
    random = np.random.default_rng(resolution)
    anywhere = np.column_stack([random.uniform(-180, 180, 800), np.degrees(np.arcsin(random.uniform(-1, 1, 800)))])
    spread = min(5, np.degrees(lattice.spacing(resolution)))
    points = np.vstack([anywhere, np.repeat(PENTAGONS, 40, axis=0) + random.normal(0, spread, (480, 2))])
    [pieces] = Paths.dots(points, np.arange(len(points))).cut(resolution)
    assert names(pieces.keys, resolution) == [h3.latlng_to_cell(y, x, resolution) for x, y in points]


@pytest.mark.parametrize("resolution", [0, 1, 2])
def test_the_whole_earth_is_cut_into_every_cell_with_its_true_area(resolution):
    areas = added_up(
        measure(batch([shapely.box(-180, -90, 180, 90)]), Target(resolution), wkb.SHELL), resolution, "size"
    )
    assert len(areas) == h3.get_num_cells(resolution)
    assert sum(areas.values()) == pytest.approx(510_065_621.724e6, rel=1e-6)
    for cell in list(areas)[::37] + h3.get_pentagons(resolution):
        latitudes, longitudes = np.transpose(h3.cell_to_boundary(cell))
        assert areas[cell] == pytest.approx(abs(GEOD.polygon_area_perimeter(longitudes, latitudes)[0]), rel=1e-3)


@given(places, st.integers(3, 13), seeds)
def test_a_polygons_value_and_area_are_conserved(place, resolution, seed):
    polygon = blob(place, resolution, seed)
    parts = list(share_out(batch([polygon], [1000]), Target(resolution)))
    shares = added_up(parts, resolution, "total")
    assert sum(shares.values()) == pytest.approx(1000, rel=1e-6)
    assert min(shares.values()) > 0
    assert sum(added_up(parts, resolution, "size").values()) == pytest.approx(ground_area(polygon), rel=1e-4)


@given(places, st.integers(3, 13), seeds)
def test_a_lines_length_is_conserved(place, resolution, seed):
    line = blob(place, resolution, seed).exterior
    lengths = added_up(measure(batch([line]), Target(resolution), wkb.LINE), resolution, "size")
    assert sum(lengths.values()) == pytest.approx(GEOD.geometry_length(shapely.segmentize(line, 0.01)), rel=1e-5)


@given(places, st.integers(5, 12), seeds, st.sampled_from([wkb.LINE, wkb.SHELL]))
def test_cutting_a_shape_in_two_changes_no_cell(place, resolution, seed, dimension):
    shape = blob(place, resolution, seed)
    shape = shape if dimension == wkb.SHELL else shape.boundary
    half = shapely.box(place[0] - 20, place[1] - 9, place[0], place[1] + 9)
    whole, halves = (
        added_up(measure(batch(shapes), Target(resolution), dimension), resolution, "size")
        for shapes in ([shape], [shape & half, shape - half])
    )
    for cell in whole.keys() | halves.keys():
        assert halves.get(cell, 0) == pytest.approx(whole.get(cell, 0), abs=2e-3 * max(whole.values()))


@given(seeds)
def test_pixels_are_weighed_by_their_exact_overlap(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=(5, 7))
    values[random.random(values.shape) < 0.2] = np.nan
    # Rounded corners make edges that run along the pixels' own.
    polygon = shapely.convex_hull(shapely.multipoints(random.uniform(-3, 10, (6, 2)).round(random.integers(3))))
    rows, columns = np.indices(values.shape)
    shares = shapely.area(shapely.intersection(polygon, shapely.box(columns, rows, columns + 1, rows + 1)))
    corners = shapely.get_coordinates(polygon)
    [found] = pixels.cover(values, np.ones((1, 5)), np.array([0]), corners, np.array([0, len(corners)]), 0)
    assert found[pixels.SUM] == pytest.approx(np.nansum(shares * values), abs=1e-9)
    assert found[pixels.GROUND] == pytest.approx(shares[~np.isnan(values)].sum(), abs=1e-9)
    assert found[pixels.MAX] == np.nanmax(values[shares > 1e-10], initial=-np.inf)


coordinates = st.tuples(st.integers(-80, 80), st.integers(-80, 80))
simple_shapes = st.one_of(
    coordinates.map(shapely.Point),
    st.lists(coordinates, min_size=2, max_size=5).map(shapely.LineString),
    coordinates.map(lambda place: blob(place, 5, 0)),
    st.sampled_from([shapely.Point(), shapely.LineString(), shapely.Polygon(), shapely.MultiPolygon()]),
)
any_shapes = st.recursive(simple_shapes, lambda inner: st.lists(inner, max_size=3).map(shapely.GeometryCollection))


@given(st.lists(any_shapes, max_size=5), st.booleans())
def test_wkb_gives_each_vertex_to_its_own_row(shapes, three_dimensional):
    shapes = np.array(shapes, dtype=object)
    blobs = shapely.to_wkb(shapely.force_3d(shapes, 7) if three_dimensional else shapes, flavor="iso")
    points, starts, rows, _ = wkb.parse(blobs)
    expected, owners = shapely.get_coordinates(shapes, return_index=True)
    np.testing.assert_array_equal(points, expected)
    np.testing.assert_array_equal(rows.repeat(np.diff(starts)), owners)


@given(places, seeds)
def test_centroids_are_those_of_geos(place, seed):
    first, second = blob(place, 9, seed), blob(np.add(place, 0.1), 8, seed)
    shapes = [first, first.boundary, shapely.MultiPolygon([first, second]), first | second.exterior]
    found = Paths.read(shapely.to_wkb(shapes)).centroids()
    np.testing.assert_allclose(found.points, shapely.get_coordinates(shapely.centroid(shapes)), atol=1e-9)


def test_totals_too_many_to_hold_come_out_in_parts_that_add_up():
    keys = np.random.default_rng(0).integers(0, 500_000, (12, 100_000))
    parts = list(totals.gathered(totals.Totals(row, row % 2, {"size": np.ones(len(row))}) for row in keys))
    assert len(parts) > 1
    found = sum(np.bincount(part.keys, part.figures["size"], 500_000) for part in parts)
    np.testing.assert_array_equal(found, np.bincount(keys.ravel(), minlength=500_000))


def test_long_edges_are_traced_a_few_rows_at_a_time():
    routes = Paths.read(shapely.to_wkb([shapely.MultiLineString([[(0, 0), (80, 40)], [(0, 1), (9, 1)]])] * 300))
    parts = list(routes.in_parts(1000))
    assert max(len(part.traced(1000).points) for part in parts) < 600_000
    assert [row for part in parts for row in np.unique(part.rows)] == list(range(300))
