"""Figures by cell that add up, so that a source can be read in any order and in parts of any size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numba import njit

from hexhaven.zonal.earth import Floats, Integers

_MOST_HELD = 400_000
_EXTREMES = {"min": -1, "max": 1}


@dataclass(frozen=True)
class Totals:
    """Rows of a lattice key, a class number and figures. All are sums, except those named `min` and `max`."""

    keys: Integers
    classes: Integers
    figures: dict[str, Floats]

    def merged(self) -> "Totals":
        """With one row for each key and class."""
        group, firsts = groups(self.keys, self.classes)
        figures = {
            name: _combine(group, len(firsts), np.ascontiguousarray(column), _EXTREMES.get(name, 0))
            for name, column in self.figures.items()
        }
        return Totals(self.keys[firsts], self.classes[firsts], figures)


def gathered(parts: Iterable[Totals]) -> Iterator[Totals]:
    """The parts merged, as far as bounded memory allows. A key may still come up in more than one result."""
    held: list[Totals] = []
    count = 0
    for part in parts:
        held.append(part.merged())
        count += len(held[-1].keys)
        if count > _MOST_HELD:
            held = [_joined(held)]
            count = len(held[0].keys)
            if count > _MOST_HELD // 2:
                yield held.pop()
                count = 0
    if count:
        yield _joined(held)


def _joined(parts: list[Totals]) -> Totals:
    return Totals(
        np.concatenate([part.keys for part in parts]),
        np.concatenate([part.classes for part in parts]),
        {name: np.concatenate([part.figures[name] for part in parts]) for name in parts[0].figures},
    ).merged()


@njit("(i8[::1], i8[::1])", cache=True)
def groups(keys: Integers, classes: Integers) -> tuple[Integers, Integers]:
    """Each row's group and each group's first row, by an open hash table: ten times as fast as sorting."""
    bits = 1
    while 1 << bits < 2 * len(keys):
        bits += 1
    table = np.zeros(1 << bits, np.int32)
    numbers, firsts = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    count = 0
    for row in range(len(keys)):
        slot = (keys[row] + classes[row] * 0x2545F4914F6CDD1D) * 0x61C8864680B583EB >> 64 - bits & len(table) - 1
        while table[slot]:
            first = firsts[table[slot] - 1]
            if keys[first] == keys[row] and classes[first] == classes[row]:
                break
            slot = slot + 1 & len(table) - 1
        if not table[slot]:
            firsts[count] = row
            count += 1
            table[slot] = count
        numbers[row] = table[slot] - 1
    return numbers, firsts[:count]


@njit("(i8[::1], i8, f8[::1], i8)", cache=True)
def _combine(group: Integers, count: int, column: Floats, extreme: int) -> Floats:
    """Each group's sum, or with `extreme` its lowest (-1) or highest (1), which is infinite if all are NaN."""
    found = np.full(count, -extreme * np.inf if extreme else 0.0)
    for row in range(len(column)):
        if not extreme:
            found[group[row]] += column[row]
        elif extreme * column[row] > extreme * found[group[row]]:
            found[group[row]] = column[row]
    return found
