"""A street network of any size, in patches that are read as they are needed. A small one is a single patch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from hexhaven.model import Progress, silent
from hexhaven.planning import Floats, Indices, space
from hexhaven.planning.streets import FRAGMENT_M, SAME_PLACE_M, Patch, Streets, components
from hexhaven.planning.walking import OFF_STREET_M

T = TypeVar("T")

_NODES_KEPT = 4_000_000


class Recent(Generic[T]):
    """What `make` gives for each patch, kept for those last used that have a few million nodes between them."""

    def __init__(self, make: Callable[[int], T], nodes: Callable[[T], int]) -> None:
        self._make, self._nodes, self._held = make, nodes, 0
        self._kept: dict[int, T] = {}

    def __getitem__(self, patch: int) -> T:
        if (found := self._kept.pop(patch, None)) is None:
            while self._held > _NODES_KEPT:
                self._held -= self._nodes(self._kept.pop(next(iter(self._kept))))
            found = self._make(patch)
            self._held += self._nodes(found)
        self._kept[patch] = found
        return found


@dataclass(frozen=True)
class Joins:
    """Where places join the streets. `access_m` is infinite for one that is far from them all."""

    patch: Indices
    segment: Indices
    fraction: Floats
    access_m: Floats


class Atlas:
    """For each patch: its `ports`, the number in `gates` that each shares with its twins, and its `scraps` by piece."""

    def __init__(self, patches: Sequence[Callable[[], Patch]], progress: Progress = silent) -> None:
        self.count, self.progress = len(patches), progress
        self._patches = Recent(lambda patch: patches[patch](), lambda found: len(found.nodes))
        self._streets = Recent(self._without_scraps, lambda found: len(found.nodes))
        self.boxes, self.ports = np.empty((self.count, 2, 3)), []
        places, port_pieces, lengths_m, pieces = [], [], [], 0
        for number in range(self.count):
            progress("Reading streets", number, self.count)
            patch = self._patches[number]
            self.boxes[number] = patch.box
            self.ports.append(patch.ports.copy())
            places.append(patch.nodes[patch.ports])
            port_pieces.append(patch.port_piece + pieces)
            lengths_m.append(patch.piece_m.copy())
            pieces += len(patch.piece_m)
        twins = space.tree_of(np.vstack(places)).query_pairs(SAME_PLACE_M, output_type="ndarray")
        self.gate_count = sum(map(len, places))
        self.gates = _split(components(self.gate_count, twins), places)

        # A scrap of road that joins nothing, such as a car park's, would trap the people who live beside it.
        whole = components(pieces, np.concatenate(port_pieces)[twins])
        whole_m = np.bincount(whole, np.concatenate(lengths_m))
        self.scraps = _split(whole_m[whole] < min(FRAGMENT_M, whole_m.max(initial=0) / 100), lengths_m)
        self.walkable = bool(whole_m.any())

    def _without_scraps(self, patch: int) -> Streets:
        found = self._patches[patch]
        return Streets(found.nodes, found.edges.compress(~self.scraps[patch].take(found.piece), axis=0))

    def __getitem__(self, patch: int) -> Streets:
        return self._streets[patch]

    def near(self, box: Floats, margin_m: float) -> list[int]:
        """The patches that may come this near to the box."""
        meets = (self.boxes[:, 0] <= box[1] + margin_m) & (self.boxes[:, 1] >= box[0] - margin_m)
        return np.flatnonzero(meets.all(axis=1)).tolist()

    def join(self, places: Floats) -> Joins:
        if self.count == 1:
            segment, fraction, access_m = self[0].nearest(places, OFF_STREET_M, self.progress)
            return Joins(np.where(segment < 0, -1, 0), segment, fraction, access_m)
        count = len(places)
        joins = Joins(np.full(count, -1), np.zeros(count, int), np.zeros(count), np.full(count, np.inf))
        for patch in self.near(space.box_of(places), OFF_STREET_M):
            near = np.flatnonzero(space.inside(places, self.boxes[patch], OFF_STREET_M))
            if len(near):
                segment, fraction, access_m = self[patch].nearest(places.take(near, 0), OFF_STREET_M, self.progress)
                nearer = access_m < joins.access_m[near]
                at = near[nearer]
                joins.patch[at], joins.segment[at] = patch, segment[nearer]
                joins.fraction[at], joins.access_m[at] = fraction[nearer], access_m[nearer]
        return joins

    def around(self, box: Floats, margin_m: float) -> Streets:
        """One network, with at least the streets that come this near to the box."""
        if self.count == 1:
            return self[0]
        nodes, edges, count = [np.empty((0, 3))], [np.empty((0, 2), int)], 0
        at_gate = np.full(self.gate_count, -1)
        for patch in self.near(box, margin_m):
            streets, ports, gates = self[patch], self.ports[patch], self.gates[patch]
            kept = streets.edges_near(box, margin_m)
            used = np.zeros(len(streets.nodes), bool)
            used[kept], used[ports] = True, True
            number = count + np.cumsum(used) - 1
            number[ports] = at_gate[gates] = np.where(at_gate[gates] < 0, number[ports], at_gate[gates])
            nodes.append(streets.nodes[used])
            edges.append(number[kept])
            count += len(nodes[-1])
        return Streets(np.vstack(nodes), np.vstack(edges, dtype=np.int32))


def _split(values: np.ndarray, parts: Sequence[np.ndarray]) -> list[np.ndarray]:
    return np.split(values, np.cumsum([len(part) for part in parts])[:-1])
