"""Whole commands, as a user waits for them."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Bench, Row, timed


def rows(bench: Bench) -> Iterator[Row]:
    url = bench.new_database("commands")
    yield Row("`hexhaven --help`", "", "", timed(partial(bench.cli, "--help"))[0])
    for study in "el_salvador", "taipei":
        run = partial(bench.cli, "run", bench.data / study / "study.toml", db=url)
        yield Row("`hexhaven run`, from files to report", study, "", timed(run, 1)[0])
        yield Row("`hexhaven run`, with nothing changed", study, "", timed(run, 2)[0])
    export = partial(bench.cli, "export", "taipei", "-o", bench.scratch / "taipei.gpkg", db=url)
    yield Row("`hexhaven export`", "taipei", "", timed(export, 1)[0])
