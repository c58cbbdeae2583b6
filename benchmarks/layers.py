"""Making a study's grid, against the same tables made with PostGIS and h3-pg."""

from collections.abc import Iterator

import psycopg

from benchmarks.harness import Bench, Row, backend_peak_mb, timed

# Districts are cut into small pieces first, and only cells on an edge are intersected.
PEER = """
    CREATE TABLE parts AS
    WITH piece AS MATERIALIZED (SELECT district_id, ST_Subdivide(geom, 128) AS geom FROM {districts}),
    hit AS MATERIALIZED (
        SELECT district_id, geom, cell, h3_cell_to_boundary_geometry(cell) AS outline
        FROM piece, h3_polygon_to_cells_experimental(geom, {resolution}, 'overlapping') AS cell
    )
    SELECT cell::bigint AS id, district_id, sum(ST_Area(
        CASE WHEN ST_Covers(geom, outline) THEN outline ELSE ST_Intersection(geom, outline) END::geography
    )) / 1e6 AS area_km2
    FROM hit GROUP BY 1, 2;
    CREATE TABLE cells AS
    SELECT id, id::h3index AS cell, geom, ST_Area(geom::geography) / 1e6 AS area_km2, district_id
    FROM (SELECT DISTINCT ON (id) * FROM parts ORDER BY id, area_km2 DESC) AS most,
        h3_cell_to_boundary_geometry(id::h3index) AS geom;
    ALTER TABLE parts ADD PRIMARY KEY (id, district_id);
    ALTER TABLE cells ADD PRIMARY KEY (id);
    CREATE INDEX ON cells (cell);
    CREATE INDEX ON cells USING gist (geom);
    ANALYZE parts, cells
"""


def _built(connection: psycopg.Connection, statements: str, parts: str) -> tuple[float, tuple[int, float]]:
    with connection.transaction(force_rollback=True):
        seconds, _ = timed(lambda: connection.execute(statements), repeats=1)
        return seconds, connection.execute(f"SELECT count(DISTINCT id), sum(area_km2) FROM {parts}").fetchone()


def rows(bench: Bench) -> Iterator[Row]:
    with bench.connect() as connection:
        for name, resolution in (("tokyo", 9), ("el_salvador", 9)):
            districts = f"{bench.study(name)}.districts"
            create = f"SELECT hex_create_study('grid', '{districts}', {resolution})"
            ours, (cells, km2) = min(_built(connection, create, "grid.cell_districts") for _ in range(2))
            peer = PEER.format(districts=districts, resolution=resolution)
            theirs, (their_cells, their_km2) = min(_built(connection, peer, "parts") for _ in range(2))
            assert abs(cells / their_cells - 1) < 1e-4 and abs(km2 / their_km2 - 1) < 1e-4
            yield Row("hex_create_study", f"{name}, {cells:,} cells", "PostGIS and h3-pg", ours, theirs, faster=2)
    with bench.connect() as connection:
        create = "SELECT hex_create_study('grid', ST_Buffer(ST_Point(100, 30, 4326), 1.8), 9)"
        _, (cells, _) = _built(connection, create, "grid.cell_districts")
        peak = backend_peak_mb(connection)
        yield Row("hex_create_study, memory", f"synthetic, {cells:,} cells", "", peak, unit="MB", at_most=1024)
