"""Every stage on 5 million synthetic cells, beside a tenth as many. It takes half an hour, and 20 GB of disk."""

from collections.abc import Iterator

from benchmarks import scaling
from benchmarks.harness import Bench, Row
from benchmarks.scaling import Cost

ONLY_BY_NAME = True
STAGES = scaling.STAGES | {"A plan of 500 sites": "SELECT FROM shelter_plan('country', 500)"}


def _built(bench: Bench, cells: int) -> tuple[str, int, dict[str, Cost]]:
    """The URL of a new country, how many cells it has, and what each stage cost."""
    url = bench.new_database(f"country_{cells}")
    scaling.generate(url, cells)
    costs = {stage: scaling.measured(url, statement) for stage, statement in STAGES.items()}
    count, scored = scaling.ask(url, "SELECT count(*), count(score) FROM country.shelter_cells")
    assert scored == count >= cells
    return url, count, costs


def rows(bench: Bench) -> Iterator[Row]:
    (_, fewer, small), (url, cells, large) = _built(bench, 500_000), _built(bench, 5_000_000)
    size, peer = f"{cells:,} synthetic cells", f"{fewer:,} cells"
    for stage, cost in large.items():
        yield Row(f"{stage}: CPU a cell", size, peer, cost.cpu_s / cells, small[stage].cpu_s / fewer, at_most_times=1.2)
        yield Row(f"{stage}: peak memory", size, "", cost.peak_mb, unit="MB", at_most=2000)
    ours, theirs = (sum(costs[stage].wall_s for stage in scaling.STAGES) for costs in (large, small))
    yield Row("All but the plan: time", size, "", ours)
    yield Row("All but the plan: time a cell", size, peer, ours / cells, theirs / fewer, at_most_times=1.2)
    yield from scaling.edit_rows(url, size)
