"""The homes that people walk from and the streets that they walk on, which a refresh prepares and stores."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from safetensors.numpy import load, save

from hexhaven.cells import FINEST
from hexhaven.errors import BadData, TooLarge
from hexhaven.pl import db, issues, studies
from hexhaven.pl.planning import fingerprints, sites
from hexhaven.pl.planning.columns import Columns, take
from hexhaven.pl.planning.request import Situation
from hexhaven.pl.studies import Study
from hexhaven.planning import Floats, Indices, quietly, space, streets
from hexhaven.planning.walking import Network

_USUAL_RESOLUTION, _USUAL_SPACING_M = 10, 130
_MOST_HOMES = 1_500_000
_MOST_VERTICES = 3_000_000
_REPAIRS = {
    "crossing": ("repaired", "crosses or touches another road with no junction; joined for walking"),
    "gap": ("repaired", f"ends within {streets.GAP_M:g} m of another road; joined for walking"),
    "doubled": ("repaired", "repeats part of another road; walked once"),
    "fragment": ("flagged", "a short piece that joins no other road; not walked"),
}


@dataclass(frozen=True)
class Ground:
    """A part is one district's share of a cell, numbered by cell and then district. Its homes share its people."""

    homes: Floats
    part: Indices
    network: Network | None


def of(study: Study, situation: Situation) -> Ground:
    """The stored ground, or one made now if the radius needs finer homes or the layers have changed."""
    on_streets, resolution = situation.on_streets(study), _home_resolution(study, situation.radius_m)
    query = "SELECT ground FROM hexhaven._coverage WHERE study = $1 AND ground_fingerprint = $2"
    stored = resolution == _home_resolution(study) and db.value(query, study.name, fingerprints.ground(study))
    arrays = load(stored) if stored else _prepare(study, resolution, on_streets)[0]
    if not on_streets:
        return Ground(arrays["homes"], arrays["part"], None)
    if "edges" not in arrays:
        raise BadData(f'study "{study.name}" has no road that can be walked', hint="Pass travel => 'straight'.")
    return Ground(arrays["homes"], arrays["part"], Network(arrays["nodes"], arrays["edges"], arrays["access_m"]))


def store(study: Study, fingerprint: str) -> None:
    """Prepare the ground, and list the repairs to the roads."""
    arrays, repairs = _prepare(study, _home_resolution(study), study.has("layer_roads"))
    query = "UPDATE hexhaven._coverage SET ground_fingerprint = $2, ground = $3 WHERE study = $1"
    db.run(query, study.name, fingerprint, save(arrays))
    db.run("DELETE FROM hexhaven.data_issues WHERE (study, role, step) = ($1, 'roads', 'streets')", study.name)
    for kind, repair in repairs.items():
        for source in sorted(set(repair["source"])):
            listed = take(repair, repair["source"] == source)
            issues.record(
                study, "roads", "streets",
                """SELECT min(source_row), $1, $2, ST_Collect(ST_Point(x, y, 4326))
                   FROM unnest($3::bigint[], $4::text[], $5::float8[], $6::float8[]) AS repair (road, source_row, x, y)
                   GROUP BY road ORDER BY road""",
                *_REPAIRS[kind], listed["road"], listed["source_row"], *space.to_degrees(listed["places"]).round(7).T,
                source=source, keep=True,
            )  # fmt: skip


def _prepare(study: Study, resolution: int, on_streets: bool) -> tuple[Columns, dict[str, Columns]]:
    """The arrays to store, and each kind of repair with its places and the roads that they are on."""
    homes, part = _homes(study, resolution)
    arrays: Columns = {"homes": homes, "part": part}
    if not on_streets:
        return arrays, {}
    lines, roads = _lines(study)
    repaired, repairs = streets.build(lines, db.progress)
    if len(repaired.edges):
        arrays |= vars(Network.joining(homes, repaired, db.progress))
    return arrays, {kind: take(roads, repair.line) | {"places": repair.places} for kind, repair in repairs.items()}


def _home_resolution(study: Study, radius_m: float = np.inf) -> int:
    """Fine enough for the radius, as far as the limit on homes allows."""
    cells = db.value(f"SELECT count(*) FROM {study.relation('cells')}")
    if cells > _MOST_HOMES:
        raise TooLarge(
            f'study "{study.name}" has {cells:,} cells, and walks are measured for at most {_MOST_HOMES:,}',
            hint="Make a study of each city or province.",
        )
    resolution = study.resolution
    while resolution < FINEST and (resolution < _USUAL_RESOLUTION or _too_coarse(resolution, radius_m)):
        if cells * 7 ** (resolution + 1 - study.resolution) > _MOST_HOMES:
            break
        resolution += 1
    if _too_coarse(resolution, radius_m):
        db.warning(
            f"a radius of {radius_m:g} m is too fine for a study this large, so figures for single sites are rough"
        )
    return resolution


def _too_coarse(resolution: int, radius_m: float) -> bool:
    return bool(1.5 * _USUAL_SPACING_M * 7 ** ((_USUAL_RESOLUTION - resolution) / 2) > radius_m)


def _homes(study: Study, resolution: int) -> tuple[Floats, Indices]:
    """The centres of finer cells that lie in each part, or one point of a part that holds none."""
    found = db.arrays(
        f"""
        WITH part AS (
            SELECT row_number() OVER (ORDER BY p.id, d.id) - 1 AS part, c.cell, c.geom AS outline, d.geom AS district,
                p.area_km2 > c.area_km2 * 0.999 AS whole
            {sites.parts(study)} ORDER BY d.id, p.id
        ), home AS MATERIALIZED (
            SELECT part, coalesce(child, ST_PointOnSurface(ST_Intersection(district, outline))::point, cell::point)
                AS at
            FROM part LEFT JOIN LATERAL (
                SELECT * FROM (SELECT h3_cell_to_children(cell, {resolution})::point AS child OFFSET 0) AS children
                WHERE whole OR ST_Intersects(district, ST_SetSRID(child::geometry, 4326))
            ) AS inside ON true
        )
        SELECT part, at[0] AS x, at[1] AS y FROM home
        """,
        columns={"part": "integer", "x": "float8", "y": "float8"},
    )
    order = np.argsort(found["part"], kind="stable")
    return space.from_degrees(found["x"][order], found["y"][order]), found["part"][order]


def _lines(study: Study) -> tuple[streets.Lines, Columns]:
    """The walkable lines, and the road that each is part of."""
    from hexhaven.zonal import wkb

    roads = f"{study.relation('layer_roads')} WHERE walkable"
    if (vertices := db.value(f"SELECT coalesce(sum(ST_NPoints(geom)), 0) FROM {roads}")) > _MOST_VERTICES:
        raise TooLarge(
            f'the roads of study "{study.name}" have {vertices:,} vertices, and at most {_MOST_VERTICES:,} are walked',
            hint="Make a study of each city, simplify the roads, or use travel => 'straight'.",
        )
    found = db.arrays(
        f"""SELECT encode(ST_AsBinary(ST_CurveToLine(geom), 'NDR'), 'hex') AS wkb, source, source_row,
            bridge::integer - tunnel::integer AS level FROM {roads}""",
        columns={"wkb": "text", "source": "text", "source_row": "text", "level": "integer"},
    )
    points, starts, road, _ = wkb.parse(map(bytes.fromhex, found.pop("wkb")))
    found = take(found, road) | {"road": road}
    return streets.Lines(points[:, 0], points[:, 1], space.runs(np.diff(starts))[0], found["level"]), found


def street_arrays(name: str) -> Iterator[list[str]]:
    """Batches of segments, as an array literal for each column."""
    study = studies.find(name)
    network = of(study, Situation(100_000, "streets")).network
    assert network is not None
    degrees = space.to_degrees(network.nodes)

    def batch(part: slice) -> list[str]:
        start, end = network.edges[part].T
        length_m = space.norm(network.nodes[start] - network.nodes[end])
        columns = (
            np.arange(part.start, part.stop) + 1,
            start + 1,
            end + 1,
            length_m,
            *degrees[start].T,
            *degrees[end].T,
        )
        return [db.array_text(column) for column in columns]

    return map(batch, space.batches(len(network.edges), "Listing streets", quietly))
