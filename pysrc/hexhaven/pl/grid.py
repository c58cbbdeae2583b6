"""The cells that overlap a study's districts, and each district's part of each."""

from hexhaven.pl import db
from hexhaven.pl.studies import Study

_TILE_DEPTH = 3
_TILES_A_BATCH = 100


def build(study: Study) -> None:
    cells, parts = study.relation("cells"), study.relation("cell_districts")
    study.define(
        "TABLE",
        "cells",
        """(id bigint PRIMARY KEY, cell h3index NOT NULL, geom geometry(MultiPolygon, 4326) NOT NULL,
            area_km2 float8 NOT NULL, district_id text NOT NULL, longitude float8 NOT NULL, latitude float8 NOT NULL)""",
        "Every H3 cell that overlaps the study, with the district that holds most of it.",
    )
    study.define(
        "TABLE",
        "cell_districts",
        "(id bigint, district_id text, area_km2 float8 NOT NULL, PRIMARY KEY (id, district_id))",
        "Each district's part of each cell.",
    )
    study.define(
        "VIEW",
        "adjacency",
        f"""AS SELECT a.cell, b.cell AS neighbour FROM {cells} AS a
            CROSS JOIN LATERAL h3_grid_disk(a.cell, 1) AS near JOIN {cells} AS b ON b.id = near::bigint AND b.id <> a.id""",
        "Each pair of cells that share an edge, both ways.",
    )
    db.run(
        f"""
        WITH piece AS MATERIALIZED (SELECT district_id, ST_Subdivide(geom, 64) AS geom FROM {study.relation("districts")}),
        hit AS (
            SELECT district_id, geom, c AS cell, h3_cell_to_boundary_geometry(c) AS outline
            FROM piece, h3_polygon_to_cells_experimental(geom, {study.resolution}, 'overlapping') AS c
        )
        INSERT INTO {parts}
        SELECT cell::bigint, district_id, sum(share) * hexhaven._area_km2(cell, (cell::point)[1])
        FROM hit, LATERAL (SELECT CASE WHEN ST_Covers(geom, outline) THEN 1
            ELSE ST_Area(ST_Intersection(geom, outline)) / ST_Area(outline) END AS share OFFSET 0) AS s
        WHERE share > 0 GROUP BY cell, district_id
        """
    )
    db.run(
        f"""
        INSERT INTO {cells}
        SELECT id, id::h3index, ST_Multi(h3_cell_to_boundary_geometry(id::h3index)),
            hexhaven._area_km2(id::h3index, (id::h3index::point)[1]), district_id,
            (id::h3index::point)[0], (id::h3index::point)[1]
        FROM (SELECT DISTINCT ON (id) id, district_id FROM {parts} ORDER BY id, area_km2 DESC, district_id) AS most
        """
    )
    db.run(f"CREATE INDEX ON {cells} USING gist (geom); ANALYZE {cells}, {parts}")
