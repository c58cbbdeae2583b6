"""Finding the keys that occur more than once, among more than memory may hold."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from hexhaven.pl import db

Keys = NDArray[np.uint64]
Owners = NDArray[np.int32]

_MOST_HELD = 8_000_000
_BUCKETS = 251
_SPILLED = "pg_temp.hexhaven_spilled_keys"


def owners(batches: Iterable[tuple[Keys, Owners]]) -> Owners:
    """The owners of the keys that repeat, in order."""
    held: list[tuple[Keys, Owners]] = []
    spilled = False
    for batch in batches:
        if sum(len(keys) for keys, _ in held) > _MOST_HELD:
            if not spilled:
                db.run(f"CREATE TABLE {_SPILLED} (bucket integer, keys bytea, owners bytea)")
                db.run(f"ALTER TABLE {_SPILLED} ALTER keys SET STORAGE EXTERNAL, ALTER owners SET STORAGE EXTERNAL")
            _spill(held)
            held, spilled = [], True
        held.append(batch)
    if not spilled:
        return _among(held)
    _spill(held)
    found = []
    for bucket in range(_BUCKETS):
        rows = db.rows(f"SELECT keys, owners FROM {_SPILLED} WHERE bucket = $1", bucket)
        found.append(_among((np.frombuffer(r["keys"], np.uint64), np.frombuffer(r["owners"], np.int32)) for r in rows))
    db.run(f"DROP TABLE {_SPILLED}")
    return np.unique(np.concatenate(found))


def _joined(batches: Iterable[tuple[Keys, Owners]]) -> tuple[Keys, Owners]:
    keys, owned = zip((np.empty(0, np.uint64), np.empty(0, np.int32)), *batches, strict=True)
    return np.concatenate(keys), np.concatenate(owned)


def _among(batches: Iterable[tuple[Keys, Owners]]) -> Owners:
    keys, owned = _joined(batches)
    ordered = np.sort(keys)
    return np.unique(owned[np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]])])


def _spill(batches: Iterable[tuple[Keys, Owners]]) -> None:
    keys, owned = _joined(batches)
    buckets = (keys % np.uint64(_BUCKETS)).astype(np.uint8)
    for bucket in range(_BUCKETS):
        own = np.flatnonzero(buckets == bucket)
        db.run(f"INSERT INTO {_SPILLED} VALUES ($1, $2, $3)", bucket, keys[own].tobytes(), owned[own].tobytes())
