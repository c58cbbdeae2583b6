"""Assessing an earthquake, and reading the results."""

from collections.abc import Iterator
from functools import partial

import psycopg

from benchmarks.harness import Bench, Row, backend_peak_mb, timed

# At resolution 9, where the study lies, a square this many degrees a side has a million cells.
SIDE_DEG = 3.06
READS = {
    "a map window": "SELECT * FROM {} WHERE geom && ST_MakeEnvelope(30.5, 0.5, 30.7, 0.7, 4326)",
    "a roll-up": "SELECT district_id, round(sum(hit)) FROM {} GROUP BY district_id",
}


def make_country(connection: psycopg.Connection, side_deg: float) -> None:
    """A synthetic study of 400 square districts, and an event with five final reports."""
    connection.execute(
        f"""
        CREATE TABLE squares AS
        SELECT x || '-' || y AS code, 2000.0::float8 * (1 + (7 * x + 3 * y) % 40) AS people,
               ST_MakeEnvelope(30 + x * s, y * s, 30 + (x + 1) * s, (y + 1) * s, 4326) AS geom
        FROM generate_series(0, 19) AS x, generate_series(0, 19) AS y, CAST({side_deg / 20} AS float8) AS s;
        SELECT hex_create_study('country', 'squares'::regclass, 9, '{{"id": "code", "synthetic": true}}');
        SELECT hex_add_layer('country', 'population', 'squares', '{{"value": "people"}}');
        SELECT hex_refresh('country');
        SELECT quake_add_event('quake', 30.6, 0.6, 7.5, 12, scenario => true);
        SELECT quake_add_report('country', 'quake', n || '-' || n, 4000 / n, true) FROM generate_series(2, 10, 2) AS n
        """
    )
    connection.execute("VACUUM ANALYZE")


def rows(bench: Bench) -> Iterator[Row]:
    with psycopg.connect(bench.new_database("quake"), autocommit=True) as connection:
        make_country(connection, SIDE_DEG)
        yield from measured(connection)


def measured(connection: psycopg.Connection) -> Iterator[Row]:
    def every(query: str) -> list[tuple]:
        return connection.execute(query).fetchall()

    def one(query: str) -> tuple:
        return every(query)[0]

    size = f"{one('SELECT count(*) FROM country.cells')[0]:,} synthetic cells"
    with psycopg.connect(connection.info.dsn, autocommit=True) as fresh:
        assess = "SELECT hit FROM quake_assess('country', 'quake')"
        first, (total,) = timed(lambda: fresh.execute(assess).fetchone(), 1)
        peak_mb = backend_peak_mb(fresh)
        again, _ = timed(lambda: fresh.execute(assess).fetchone(), 1)
    connection.execute("VACUUM ANALYZE country.cell_hits, hexhaven.hits")
    connection.execute(
        """
        CREATE TABLE figures AS
        SELECT id, cell, population, mmi, hit, hit_low, hit_high FROM country.quake_cells ORDER BY id;
        CREATE TABLE copy (LIKE figures, PRIMARY KEY (id))
        """
    )
    inserting, _ = timed(lambda: connection.execute("INSERT INTO copy TABLE figures"), 1)
    assert abs(one("SELECT sum(hit) FROM copy")[0] / total - 1) < 1e-9
    peer = "inserting as many rows under a key"
    yield Row("quake_assess, in a new connection", size, peer, first, inserting, at_most_times=3)
    yield Row("quake_assess, replacing its results", size, peer, again, inserting, at_most_times=3)
    yield Row("quake_assess, peak memory", size, "", peak_mb, unit="MB", at_most=2000)
    idle, _ = timed(lambda: one("SELECT changed FROM quake_assess('country', 'quake', if_changed => true)"))
    yield Row("quake_assess, nothing changed", size, "", idle)

    connection.execute(
        """
        CREATE TABLE plain AS TABLE country.quake_cells;
        CREATE INDEX ON plain USING gist (geom); CREATE UNIQUE INDEX ON plain (cell); ANALYZE plain
        """
    )
    for job, query in READS.items():
        (ours, seen), (theirs, wanted) = (
            timed(partial(every, query.format(relation)), 5) for relation in ("country.quake_quake_cells", "plain")
        )
        assert sorted(seen) == sorted(wanted)
        yield Row(f"{job} of quake_cells", size, "a plain indexed table", ours, theirs, at_most_times=1.5)

    connection.execute(
        "CREATE FUNCTION bare(wanted h3index) RETURNS float8 LANGUAGE sql STABLE"
        " RETURN (SELECT hit_per_km2 FROM plain WHERE cell = wanted)"
    )
    some = "FROM (SELECT cell FROM country.cells ORDER BY id LIMIT 50000) AS some_cells"
    ours, (seen,) = timed(lambda: one(f"SELECT sum(quake_hit_density(cell, 'quake', 'country')) {some}"))
    theirs, (wanted,) = timed(lambda: one(f"SELECT sum(bare(cell)) {some}"))
    assert abs(seen / wanted - 1) < 1e-9
    yield Row("quake_hit_density(cell, event)", "50,000 cells", "a bare SQL look-up", ours, theirs)
