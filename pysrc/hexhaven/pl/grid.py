"""The cells that overlap a study's districts, and each district's part of each, made tile by tile."""

from hexhaven.cells import FINEST
from hexhaven.errors import TooLarge
from hexhaven.pl import db
from hexhaven.pl.studies import Study

MAX_CELLS = 10_000_000

_TILE_DEPTH = 3  # 343 cells a tile
_TILES_A_BATCH = 64
_PIECE_VERTICES = 48
_PIECES = "pg_temp.hexhaven_pieces"
# A smaller part of a cell, and of the district, is rounding where a boundary runs along the cell's edge.
_SLIVER = 1e-8


def check_size(districts: str, resolution: int, limit: int) -> None:
    """Refuse a grid that would be too large, judging by the area and outline of the `geom` of a relation."""
    counts = db.value(
        f"""
        SELECT array_agg(km2 / h3_get_hexagon_area_avg(r) + km / h3_get_hexagon_edge_length_avg(r, 'km') / 4
            ORDER BY r)
        FROM (SELECT sum(hexhaven._km2(geom)) AS km2, sum(ST_Perimeter(geom)) * 111 AS km FROM {districts}) AS size,
            generate_series(0, {FINEST}) AS r
        """
    )
    if counts[resolution] > limit:
        fitting = max((r for r, count in enumerate(counts) if count <= limit), default=0)
        raise TooLarge(
            f"resolution {resolution} would give about {counts[resolution]:,.0f} cells, and the limit is {limit:,}",
            hint=f"Use resolution {fitting}, which gives about {counts[fitting]:,.0f}, or raise the option max_cells.",
        )


def build(study: Study) -> None:
    """Make the grid from the study's districts, in place of any that it has."""
    cells, parts = study.relation("cells"), study.relation("cell_districts")
    new = _define(study)
    db.run(f"DELETE FROM {cells}; DELETE FROM {parts}")
    db.run(
        f"""
        CREATE TABLE {_PIECES} AS
        SELECT district_id, ST_Area(geom) AS district_area, ST_Subdivide(geom, {_PIECE_VERTICES}) AS geom
        FROM {study.relation("districts")};
        CREATE INDEX ON {_PIECES} USING gist (geom);
        ANALYZE {_PIECES}
        """
    )
    tiles = db.arrays(
        f"""
        WITH RECURSIVE near (tile, resolution) AS (
            SELECT h3_get_res_0_cells(), 0
            UNION ALL
            SELECT h3_cell_to_children(tile, resolution + 1), resolution + 1
            FROM near, hexhaven._tile_box(tile) AS box
            WHERE resolution < $1 AND EXISTS (SELECT FROM {_PIECES} WHERE ST_Intersects(geom, box) OFFSET 0)
        )
        SELECT tile FROM near WHERE resolution = $1 ORDER BY tile::bigint
        """,
        max(study.resolution - _TILE_DEPTH, 0),
        columns={"tile": "bigint"},
    )["tile"]
    for start in range(0, len(tiles), _TILES_A_BATCH):
        db.progress("grid tiles", start, len(tiles))
        db.run(_fill(study), tiles[start : start + _TILES_A_BATCH])
    db.run(f"DROP TABLE {_PIECES}")
    if new:
        db.run(f"ALTER TABLE {cells} ADD PRIMARY KEY (id); ALTER TABLE {parts} ADD PRIMARY KEY (id, district_id)")
        db.run(f"CREATE INDEX ON {cells} (cell); CREATE INDEX ON {cells} USING gist (geom)")
    db.run(f"ANALYZE {cells} (id, cell, geom, district_id), {parts} (id, district_id)")


def _fill(study: Study) -> str:
    """What stores the tiles in `$1`. Each piece meets its tile's cells in a run, so PostGIS prepares it once."""
    return f"""
        WITH tile AS MATERIALIZED (
            SELECT box, children.* FROM unnest($1::bigint[]) AS tile, hexhaven._tile_box(tile::h3index) AS box,
            LATERAL (
                SELECT array_agg(child::bigint) AS ids, array_agg(h3_cell_to_boundary_geometry(child)) AS outlines
                FROM h3_cell_to_children(tile::h3index, {study.resolution}) AS child
                WHERE EXISTS (SELECT FROM {_PIECES} WHERE ST_Intersects(geom, box))
            ) AS children
        ), overlap AS (
            SELECT id, outline, district_id, district_area,
                CASE WHEN whole OR ST_Covers(geom, outline) THEN 1
                    WHEN ST_Intersects(geom, outline) THEN ST_Area(ST_Intersection(geom, outline)) / ST_Area(outline)
                END AS share
            FROM tile,
            LATERAL (SELECT *, ST_Covers(geom, box) AS whole FROM {_PIECES} WHERE geom && box OFFSET 0) AS piece,
            LATERAL (SELECT * FROM unnest(ids, outlines) AS c (id, outline) WHERE outline && geom OFFSET 0) AS child
        ), part AS MATERIALIZED (
            SELECT id, outline, district_id, sum(share) AS share, id::h3index::point AS centre
            FROM overlap GROUP BY id, district_id, district_area, outline
            HAVING sum(share) > {_SLIVER} * least(1, district_area / ST_Area(outline))
        ), measured AS MATERIALIZED (
            SELECT *, hexhaven._area_km2(id::h3index, centre[1]) AS area_km2 FROM part
        ), stored AS (
            INSERT INTO {study.relation("cell_districts")}
            SELECT id, district_id, least(share, 1) * area_km2 FROM measured ORDER BY id, district_id
        )
        INSERT INTO {study.relation("cells")}
        SELECT DISTINCT ON (id) id, id::h3index AS cell, ST_Multi(outline), area_km2, district_id, centre[0], centre[1]
        FROM measured ORDER BY id, share DESC, district_id
    """


def _define(study: Study) -> bool:
    study.define(
        "TABLE",
        "cell_districts",
        "(id bigint, district_id text, area_km2 float8 NOT NULL)",
        "Each district's part of each cell.",
    )
    new = study.define(
        "TABLE",
        "cells",
        """(id bigint, cell h3index NOT NULL, geom geometry(MultiPolygon, 4326) NOT NULL, area_km2 float8 NOT NULL,
            district_id text NOT NULL, longitude float8 NOT NULL, latitude float8 NOT NULL)""",
        "Every H3 cell that overlaps the study, with its area on the ellipsoid and the district that holds most of it.",
    )
    study.define(
        "VIEW",
        "adjacency",
        f"""AS SELECT a.cell, b.cell AS neighbour
            FROM {study.relation("cells")} AS a CROSS JOIN LATERAL h3_grid_disk(a.cell, 1) AS near
            JOIN {study.relation("cells")} AS b ON b.id = near::bigint AND b.id <> a.id""",
        "Each pair of cells that share an edge, both ways.",
    )
    return new
