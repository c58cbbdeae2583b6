"""A generated country, in which every figure is synthetic.

HEXHAVEN_BENCH_CELLS sets its least size. From 5,000,000 it is also set against one of a tenth of that.
"""

import math
import os
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psycopg

from benchmarks.harness import Bench, Row, timed

CELLS_A_DISTRICT = 3900  # at resolution 9, at the least
DISTRICT_DEGREES = 0.2

# Everything is in proportion to the area: a road for 5 cells, a building for 5, a POI for 10, a shelter for 200.
# The last row and column of districts lie beyond those, as a remote province would.
SOURCES = """
    SELECT setseed(0);
    CREATE TABLE districts AS SELECT concat(i, '_', j) AS code,
        ST_MakeEnvelope(-40 + i * {step}, 20 + j * {step}, -40 + (i + 1) * {step}, 20 + (j + 1) * {step}, 4326) AS geom
    FROM generate_series(0, ({side} / {step})::integer) AS i, generate_series(0, ({side} / {step})::integer) AS j;
    CREATE FUNCTION scattered(n integer) RETURNS SETOF geometry(Point, 4326) LANGUAGE sql AS $$
        SELECT p FROM (
            SELECT ST_Point(-40 + {side} * random(), 20 + {side} * random(), 4326) AS p FROM generate_series(1, n)
        ) AS s ORDER BY p $$;
    CREATE TABLE roads AS SELECT (ARRAY['primary', 'residential'])[1 + (random() < 0.8)::integer] AS class,
        ST_MakeLine(p, ST_Translate(p, random() / 100, random() / 100))::geometry(LineString, 4326) AS geom
    FROM scattered({cells} / 5) AS p;
    CREATE TABLE buildings AS SELECT 3 + 20 * random() AS height, p::geometry(Point, 4326) AS geom
    FROM scattered({cells} / 5) AS p;
    CREATE TABLE pois AS SELECT (ARRAY['school', 'park', 'bank', 'restaurant'])[1 + floor(4 * random())] AS class,
        p::geometry(Point, 4326) AS geom
    FROM scattered({cells} / 10) AS p;
    CREATE TABLE shelters AS SELECT geom FROM pois WHERE random() < CASE class WHEN 'school' THEN 0.14 ELSE 0.02 END;
    CREATE TABLE rivers AS SELECT ST_MakeLine(p, ST_Translate(p, 0.2, 0.1))::geometry(LineString, 4326) AS geom
    FROM scattered({cells} / 2000) AS p;
    CREATE TABLE ground AS
    SELECT ST_SetValues(ST_AddBand(ST_MakeEmptyRaster(40, 40, x - 40, y + 20.4, 0.01, -0.01, 0, 0, 4326), '32BF'::text),
        1, 1, 1, ARRAY(
            SELECT ARRAY(SELECT 200 + 150 * sin(9 * (x + i / 100.0)) * cos(7 * (y - j / 100.0))
                FROM generate_series(0, 39) AS i)
            FROM generate_series(0, 39) AS j
        )::float8[]) AS rast
    FROM generate_series(-0.4, {side} + 0.01, 0.4) AS x, generate_series(-0.4, {side} + 0.01, 0.4) AS y;
    CREATE INDEX ON roads USING gist (geom);
    CREATE INDEX ON buildings USING gist (geom);
    CREATE INDEX ON pois USING gist (geom);
    CREATE INDEX ON rivers USING gist (geom);
    CREATE INDEX ON ground USING gist (ST_ConvexHull(rast));
    ANALYZE
"""
STAGES = {
    "Grid": """SELECT hex_create_study('country', 'districts', 9, '{"synthetic": true}')""",
    "Layers": """
        SELECT hex_add_layer('country', role, source::regclass) FROM (VALUES
            ('population', 'ground'), ('elevation', 'ground'), ('roads', 'roads'), ('buildings', 'buildings'),
            ('pois', 'pois'), ('rivers', 'rivers'), ('shelters', 'shelters')) AS layer (role, source)""",
    "Features and maps": "SELECT hex_refresh('country')",
    "Training and scores": "SELECT shelter_train('country')",
    "One assessment": """
        SELECT quake_add_event('synthetic', -39.5, 20.5, 7, 10, scenario => true);
        SELECT FROM quake_assess('country', 'synthetic')""",
}
FORGET_FEATURES = "TRUNCATE country.features, country.cell_population"
FORGET_THE_REST = """
    DELETE FROM hexhaven._scorings; DELETE FROM hexhaven._coverage; UPDATE country.quake_totals SET fingerprint = ''"""
CHECKSUM = "SELECT round(sum(road_km_per_km2 + slope_deg + river_km + school_km)::numeric, 2) FROM country.features"
FEATURES_S = "SELECT duration_s FROM hexhaven.run_steps WHERE step = 'features' ORDER BY run_id DESC LIMIT 1"
EDIT = """
    UPDATE roads SET geom = ST_Translate(roads.geom, 0.001, 0) FROM districts
    WHERE code = '2_2' AND ST_Intersects(districts.geom, roads.geom)"""


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    private_mb: float  # leaves out shared buffers and mapped libraries


def measured(url: str, statement: str) -> Cost:
    """What a new backend spends on the statement."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("SET max_parallel_workers_per_gather = 0; SET max_parallel_maintenance_workers = 0")
        process, done, peaks = Path(f"/proc/{connection.info.backend_pid}"), threading.Event(), [0]

        def watch() -> None:
            while not done.wait(0.02):
                peaks.append(int(re.findall(r"RssAnon:\s*(\d+)", (process / "status").read_text())[0]))

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            connection.execute(statement)
        finally:
            done.set()
            watcher.join()
        ticks = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    return Cost(sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), max(peaks) / 1024)


def generate(url: str, cells: int) -> None:
    side = (math.ceil((cells / CELLS_A_DISTRICT) ** 0.5) - 1) * DISTRICT_DEGREES
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(SOURCES.format(cells=cells, side=round(side, 1), step=DISTRICT_DEGREES))


def _built(bench: Bench, cells: int) -> tuple[str, int, dict[str, Cost]]:
    """The URL of a new country, how many cells it has, and what each stage cost."""
    url = bench.new_database(f"country_{cells}")
    generate(url, cells)
    costs = {stage: measured(url, statement) for stage, statement in STAGES.items()}
    with psycopg.connect(url) as connection:
        [(count, scored)] = connection.execute("SELECT count(*), count(score) FROM country.shelter_cells")
    assert scored == count
    return url, count, costs


def rows(bench: Bench) -> Iterator[Row]:
    wanted = int(os.environ.get("HEXHAVEN_BENCH_CELLS", "190000"))
    url, cells, costs = _built(bench, wanted)
    size = f"{cells:,} synthetic cells"
    for stage, cost in costs.items():
        yield Row(f"{stage}, CPU time", size, "", cost.cpu_s)
        yield Row(f"{stage}, private memory", size, "", cost.private_mb, unit="MB", at_most=2048)
    if wanted >= 5_000_000:
        _, fewer, smaller = _built(bench, wanted // 10)
        ours, theirs = (sum(cost.cpu_s for cost in stages.values()) for stages in (costs, smaller))
        yield Row("All stages, per cell", size, f"{fewer:,} cells", ours / cells, theirs / fewer, at_most_times=1.2)

    with psycopg.connect(url, autocommit=True) as connection:
        expected = connection.execute(CHECKSUM).fetchall()
        seconds = {}
        for jobs in 1, 2:
            connection.execute(FORGET_FEATURES)
            seconds[jobs], _ = timed(partial(bench.cli, "refresh", "country", "--jobs", jobs, db=url), repeats=1)
            assert connection.execute(CHECKSUM).fetchall() == expected
        yield Row("Features with `--jobs 2`", size, "one job", seconds[2], seconds[1], faster=1.7)

        whole, features = [], []
        for change in EDIT, f"{FORGET_FEATURES}; {FORGET_THE_REST}":
            assert connection.execute(change).rowcount != 0
            whole.append(timed(lambda: connection.execute("SELECT hex_refresh('country')"), repeats=1)[0])
            features += next(connection.execute(FEATURES_S))
        yield Row("Refresh after one district's roads change", size, "a full refresh", *whole, faster=20)
        yield Row("Its features step", size, "that of a full refresh", *features)
