"""Storing an assessment's cells. Those with one grandparent share a row of arrays, which is far quicker to write."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hexhaven.cells import FINEST, ancestor_means, resolution_of
from hexhaven.pl import db
from hexhaven.pl.events import Event
from hexhaven.pl.quake import relations
from hexhaven.pl.quake.inputs import Inputs
from hexhaven.pl.studies import Study
from hexhaven.quake.impact.region import Prior
from hexhaven.quake.impact.spreading import spread
from hexhaven.quake.impact.updating import Estimate

_BLOCKS_A_BATCH = 2000
_RANGE_STEPS = 10_000  # to a person


def store(study: Study, event: Event, read: Inputs, prior: Prior, estimate: Estimate) -> None:
    relations.check_room(study, event)
    hit, low, high = map(read.by_cell, spread(read.region, prior, estimate, db.progress))
    counted = read.by_cell(read.counted.astype(float)) > 0
    # Short numbers are quicker for the server to read, and a range needs few digits.
    low, high = (np.floor(end * _RANGE_STEPS) / _RANGE_STEPS for end in (low, high))
    low, high = np.minimum(low, hit), np.maximum(high, hit)
    hit, low, high = (np.where(counted | (hit > 0), values, np.nan) for values in (hit, low, high))
    columns = {
        "population": np.where(counted, read.by_cell(read.region.population), np.nan),
        "hit": hit,
        "hit_low": low,
        "hit_high": high,
        "mmi": read.cell_mmi.astype(np.float32),
    }
    # Only the study's own cells are ever read from here, and an array with no NULL is quicker to index.
    _insert(study.relation("cell_hits"), {"event_id": event.id}, read.cells, columns, vacant=0)
    db.run(f"ANALYZE {study.relation('cell_hits')} (event_id, block)")

    density = hit / read.cell_area_km2
    above, means = ancestor_means(read.cells, density, read.cell_area_km2)
    keys = study.lookup_keys() | {"event": event.name}
    _insert("hexhaven.hits", keys, np.r_[read.cells, above], {"densities": np.r_[density, means]}, vacant=np.nan)


def _insert(
    table: str, keys: dict[str, Any], cells: NDArray[np.int64], columns: dict[str, NDArray[Any]], vacant: float
) -> None:
    """Blocks and slots are those of hexhaven._block and hexhaven._slot."""
    last_digit = 3 * (FINEST - resolution_of(cells))
    blocks, block = np.unique(cells | 63 << last_digit, return_inverse=True)
    slot, packed = cells >> last_digit & 63, []
    for values in columns.values():
        packed.append(np.full((len(blocks), slot.max() + 1), vacant, values.dtype))
        packed[-1][block, slot] = values
    fields = [f"${n}" for n in range(1, len(keys) + 1)] + [f"unnest(${len(keys) + 1}::bigint[])"]
    fields += [f"string_to_table(${n}, ';')::float8[]" for n, _ in enumerate(packed, len(fields) + 1)]
    for start in range(0, len(blocks), _BLOCKS_A_BATCH):
        db.progress("storing cells", start, len(blocks))
        part = slice(start, start + _BLOCKS_A_BATCH)
        db.run(
            f"INSERT INTO {table} ({', '.join([*keys, 'block', *columns])}) SELECT {', '.join(fields)}",
            *keys.values(), blocks[part], *(_literals(rows[part]) for rows in packed),
        )  # fmt: skip


def _literals(rows: NDArray[Any]) -> str:
    return "{" + db.to_json(rows)[2:-2].replace("],[", "};{") + "}"
