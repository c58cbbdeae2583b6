"""Every stage on 5 million synthetic cells, beside a tenth as many. It takes half an hour, and 30 GB of disk."""

from collections.abc import Iterator

from benchmarks import scaling
from benchmarks.harness import Bench, Row

ONLY_BY_NAME = True
PAGE = scaling.PAGE
STAGES = scaling.STAGES | {"A plan of 500 sites": "SELECT FROM shelter_plan('country', 500)"}
TABLES = {
    "The grid": ["country.cells", "country.cell_districts"],
    "Features, and people by district": ["country.features", "country.cell_population"],
    "Homes and streets": ["hexhaven._ground"],
    "`hexhaven.scores`": ["hexhaven.scores"],
    "`shelter_cells`, with its rows from before the scores": ["country.shelter_cells"],
    "Each event": ["country.cell_hits", "hexhaven.hits"],
}


def rows(bench: Bench) -> Iterator[Row]:
    _, fewer, small = scaling.built(bench, "tenth", 11, STAGES)
    url, cells, large = scaling.built(bench, "nation", 36, STAGES)
    size, peer = f"{cells:,} synthetic cells", f"{fewer:,} cells"
    for stage, cost in large.items():
        yield Row(f"{stage}: CPU a cell", size, peer, cost.cpu_s / cells, small[stage].cpu_s / fewer, at_most_times=1.2)
        yield Row(f"{stage}: peak memory", size, "", cost.peak_mb, unit="MB", at_most=2000)
    ours, theirs = (sum(costs[stage].wall_s for stage in scaling.STAGES) for costs in (large, small))
    yield Row("All but the plan: time", size, "", ours)
    yield Row("All but the plan: time a cell", size, peer, ours / cells, theirs / fewer, at_most_times=1.2)
    for name, tables in TABLES.items():
        [size_bytes] = scaling.ask(url, f"SELECT sum(pg_total_relation_size(t::regclass)) FROM unnest(ARRAY{tables}) t")
        yield Row(f"{name}: disk a cell, with indexes", size, "", float(size_bytes) / cells, unit="bytes")
    yield from scaling.job_rows(bench, "nation_layers", size, large["Features and maps"].wall_s)
    yield from scaling.edit_rows(url, size)
