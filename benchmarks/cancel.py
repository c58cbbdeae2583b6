"""How long after its time-out each long call returns, tried at points spread over the call."""

import time
from collections.abc import Iterator
from contextlib import suppress

import psycopg

from benchmarks.harness import Bench, Row

POINTS = (0.1, 0.3, 0.55, 0.8)

CHANGE_EVERY_SOURCE = """
    DELETE FROM taipei.source_roads WHERE source_row = 1; DELETE FROM taipei.source_buildings WHERE source_row = 1;
    DELETE FROM taipei.source_pois WHERE source_row = 1; DELETE FROM taipei.source_elevation WHERE source_row = 1;
    UPDATE taipei.source_population SET population = population + 1
"""
CALLS = {
    "hex_refresh": ("taipei", CHANGE_EVERY_SOURCE, "SELECT hex_refresh('taipei')"),
    "shelter_train": ("taipei", "", "SELECT shelter_train('taipei')"),
    "shelter_plan": ("taipei", "", "SELECT count(*) FROM shelter_plan('taipei', 50, candidates => 'all', gap => 0)"),
    "quake_train": ("el_salvador", "", "SELECT quake_train('el_salvador', 'january_2001')"),
}


def _seconds(connection: psycopg.Connection, before: str, call: str, timeout_s: float = 0) -> float:
    """How long the call runs for. Nothing that it does is kept."""
    with connection.transaction(force_rollback=True):
        connection.execute(f"{before}; SET LOCAL statement_timeout = {round(timeout_s * 1000)}")
        start = time.perf_counter()
        with suppress(psycopg.errors.QueryCanceled):
            connection.execute(call)
        return time.perf_counter() - start


def rows(bench: Bench) -> Iterator[Row]:
    bench.study("taipei")
    bench.cli("run", bench.data / "el_salvador" / "study.toml", "--no-report")
    for name, (study, before, call) in CALLS.items():
        with bench.connect() as connection:
            whole = _seconds(connection, before, call)
            late = max(_seconds(connection, before, call, whole * point) - whole * point for point in POINTS)
        yield Row(f"`{name}`: longest wait after a time-out", study, "", late, at_most=2)
