"""Tables held as a dict of equally long arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hexhaven.planning import Floats

Columns = dict[str, NDArray[Any]]


def take(table: Columns, rows: NDArray[Any] | slice) -> Columns:
    return {name: column[rows] for name, column in table.items()}


def stacked(*tables: Columns) -> Columns:
    """The rows of them all, in the columns that they share."""
    shared = (name for name in tables[0] if all(name in table for table in tables))
    return {name: np.concatenate([table[name] for table in tables]) for name in shared}


def as_rows(*columns: NDArray[Any]) -> list[tuple[Any, ...]]:
    """A function's result. NaN becomes NULL."""
    plain = (np.where(np.isnan(c), np.array(None), c) if c.dtype.kind == "f" else c for c in columns)
    return list(zip(*(column.tolist() for column in plain), strict=True))


def cell_texts(ids: NDArray[np.int64]) -> NDArray[np.object_]:
    return np.array([f"{cell:x}" for cell in ids.tolist()], object)


def point_texts(table: Columns) -> NDArray[np.object_]:
    places = zip(table["longitude"].tolist(), table["latitude"].tolist(), strict=True)
    return np.array([f"SRID=4326;POINT({x!r} {y!r})" for x, y in places], object)


def ratio(top: Floats, bottom: Floats) -> Floats:
    """NaN where there is nothing to divide by."""
    return np.divide(top, bottom, out=np.full(len(top), np.nan), where=bottom > 0)
