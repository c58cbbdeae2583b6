"""Drawing the report, from the command line, and the size of its file."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Bench, Row, timed


def rows(bench: Bench) -> Iterator[Row]:
    # A database of its own, as the events and plans that other benchmarks leave would be drawn too.
    url = bench.new_database("report")
    for study, most_mb in (("taipei", 10), ("el_salvador", None)):
        bench.cli("run", bench.data / study / "study.toml", "--method", "boosting", "--no-report", db=url)
        seconds, _ = timed(partial(bench.cli, "report", study, db=url), repeats=2)
        yield Row("Draw the report", study, "", seconds)
        megabytes = (bench.scratch / f"{study}.html").stat().st_size / 1e6
        yield Row("Size of the report", study, "", megabytes, unit="MB", at_most=most_mb)
