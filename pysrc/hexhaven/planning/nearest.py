"""The walk to the nearest site, however far that is, by the rules of `walking`.

Each patch of streets is searched from its own sites and from its gates. Whenever that shortens the way to a gate, the
other patches with that gate are searched again. It ends with the distances that one search of the whole would give.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import astuple, dataclass

import numpy as np

from hexhaven.model import Progress, silent
from hexhaven.planning import Floats, Indices, space
from hexhaven.planning.atlas import Atlas, Joins, Recent
from hexhaven.planning.streets import LONGEST_M
from hexhaven.planning.walking import DETOUR, OFF_STREET_M, STEP

# No home is further from a site that joins the same edge.
_SAME_EDGE_M = 2 * OFF_STREET_M + LONGEST_M


class Nearest:
    """Walks to these sites along the atlas's streets, or in straight lines if there is none."""

    def __init__(self, sites: Floats, atlas: Atlas | None, progress: Progress = silent) -> None:
        self._sites, self._progress = sites, progress
        self._routes = None if atlas is None else _Routes(sites, atlas)
        self._remote = np.ones(len(sites), bool) if self._routes is None else np.isinf(self._routes.sites.access_m)

    def distance_m(self, homes: Floats, joins: Joins | None = None) -> Floats:
        """Infinite where there is no way to any site. `joins` are those of the first homes, if they are known."""
        if self._routes is None:
            tree, parts = space.tree_of(self._sites), space.batches(len(homes), STEP, self._progress)
            return np.concatenate([tree.query(homes[part])[0] for part in parts])
        from hexhaven.planning.nearby import nearest_m

        distance_m, remote = self._routes.to(homes, joins)
        for sites, home in (self._sites, np.flatnonzero(remote)), (self._sites[self._remote], np.flatnonzero(~remote)):
            distance_m[home] = np.minimum(distance_m[home], DETOUR * nearest_m(homes.take(home, axis=0), sites))
        return distance_m

    def digest(self, box: Floats, furthest_m: float) -> str:
        """Changes whenever any `distance_m` in the box does, if no finite one was over `furthest_m`."""
        straight_m = furthest_m if self._routes is None else max(furthest_m / DETOUR, _SAME_EDGE_M)
        near = space.inside(self._sites, box, straight_m)
        digest = hashlib.sha256(bytes([len(self._sites) > 0, bool(self._remote.any())]))
        for part in self._sites[near], self._remote[near], *(self._routes.near(box, near) if self._routes else ()):
            digest.update(part.tobytes())
        return digest.hexdigest()[:32]


@dataclass(frozen=True)
class _Searched:
    graph: tuple[Indices, Indices, Floats]
    node_m: Floats


class _Routes:
    def __init__(self, sites: Floats, atlas: Atlas) -> None:
        from hexhaven.planning import nearby, paths

        self._nearby, self._paths, self._atlas, self._places = nearby, paths, atlas, sites
        self.sites, self._along_m = atlas.join(sites), np.zeros(len(sites))
        self._gate_m = np.full(atlas.gate_count, np.inf)
        self._searched = Recent(self._from_sites, lambda found: len(found.node_m))
        gates, holder = np.concatenate(atlas.gates), space.runs(np.array([len(own) for own in atlas.gates]))[0]
        # The least distance that is new to each patch. Taking the least first spares most repeats.
        news_m = np.where(np.isin(np.arange(atlas.count), self.sites.patch), 0, np.inf)
        while news_m[patch := int(news_m.argmin())] < np.inf:
            atlas.progress(STEP, int(np.isinf(news_m).sum()), atlas.count)
            before_m = self._gate_m[gates]
            np.minimum.at(self._gate_m, atlas.gates[patch], self._node_m(patch)[atlas.ports[patch]])
            shorter = np.flatnonzero(self._gate_m[gates] < before_m)
            np.minimum.at(news_m, holder[shorter], self._gate_m[gates[shorter]])
            news_m[patch] = np.inf

    def _ways(self, joins: Joins, patch: int) -> tuple[Indices, Indices, Floats]:
        """The places that join this patch, the two ends of each one's edge, and the way along the edge to each end."""
        streets, at = self._atlas[patch], np.flatnonzero(joins.patch == patch)
        ends, fraction = streets.edges.take(joins.segment[at], axis=0).T, joins.fraction[at]
        return at, ends, streets.length_m(ends) * np.stack([fraction, 1 - fraction])

    def _from_sites(self, patch: int) -> _Searched:
        streets, (at, ends, along_m) = self._atlas[patch], self._ways(self.sites, patch)
        self._along_m[at] = along_m[0]
        searched = _Searched(self._paths.linked(streets.nodes, streets.edges), np.full(len(streets.nodes), np.inf))
        self._lower(searched, ends.ravel(), (along_m + self.sites.access_m[at]).ravel())
        return searched

    def _lower(self, searched: _Searched, nodes: Indices, distance_m: Floats) -> None:
        seeds = nodes[distance_m < searched.node_m[nodes]].astype(np.int64)
        np.minimum.at(searched.node_m, nodes, distance_m)
        self._paths.spread(*searched.graph, seeds, searched.node_m)

    def _node_m(self, patch: int) -> Floats:
        searched = self._searched[patch]
        self._lower(searched, self._atlas.ports[patch], self._gate_m[self._atlas.gates[patch]])
        return searched.node_m

    def to(self, homes: Floats, joins: Joins | None) -> tuple[Floats, np.ndarray]:
        """Each home's walk to the nearest site, where both are on streets; and which homes are not."""
        joins = joins or self._atlas.join(homes)
        if len(rest := homes[len(joins.patch) :]):
            joins = Joins(*map(np.concatenate, zip(astuple(joins), astuple(self._atlas.join(rest)), strict=True)))
        distance_m, along_m = np.full(len(homes), np.inf), np.zeros(len(homes))
        for patch in np.flatnonzero(np.bincount(joins.patch + 1)[1:]).tolist():
            at, ends, to_ends_m = self._ways(joins, patch)
            distance_m[at] = np.minimum(*(self._node_m(patch)[ends] + to_ends_m)) + joins.access_m[at]
            along_m[at] = to_ends_m[0]
        home, site = ((each.patch << 32 | each.segment) for each in (joins, self.sites))
        self._nearby.shortcuts(
            homes, home, along_m, joins.access_m, self._places, site, self._along_m, self.sites.access_m,
            _SAME_EDGE_M, DETOUR, distance_m,
        )  # fmt: skip
        return distance_m, np.isinf(joins.access_m)

    def near(self, box: Floats, sites: np.ndarray) -> Iterator[np.ndarray]:
        """All that `to` reads for homes in the box, which no other than these sites are near."""
        yield from (self.sites.access_m[sites], self._along_m[sites])
        for patch in self._atlas.near(box, OFF_STREET_M):
            ends = self._atlas[patch].edges_near(box, OFF_STREET_M).ravel()
            yield from (self._atlas[patch].nodes.take(ends, axis=0), self._node_m(patch).take(ends))
