"""Arrays that are needed again later in a call, held in bounded memory."""

from collections.abc import Iterator

import safetensors.numpy

from hexhaven.pl import db
from hexhaven.pl.shaking import Columns

_IN_MEMORY = 9  # tiles, or about a million cells


class Spool:
    """A list, of which all but the first few entries are in a temporary table. Call `close` when done."""

    def __init__(self, name: str) -> None:
        self._table, self._spilled = f"pg_temp.hexhaven_{name}", 0
        self._held: list[Columns] = []

    def append(self, arrays: Columns) -> None:
        if len(self._held) < _IN_MEMORY:
            self._held.append(arrays)
            return
        if not self._spilled:
            db.run(f"CREATE TABLE {self._table} (number integer PRIMARY KEY, content bytea)")
            db.run(f"ALTER TABLE {self._table} ALTER content SET STORAGE EXTERNAL")
        db.run(f"INSERT INTO {self._table} VALUES ($1, $2)", self._spilled, safetensors.numpy.save(arrays))
        self._spilled += 1

    def __iter__(self) -> Iterator[Columns]:
        yield from self._held
        for number in range(self._spilled):
            yield safetensors.numpy.load(db.value(f"SELECT content FROM {self._table} WHERE number = $1", number))

    def close(self) -> None:
        """After an error there is no need: the table goes with the rest of the call's work."""
        if self._spilled:
            db.run(f"DROP TABLE {self._table}")
