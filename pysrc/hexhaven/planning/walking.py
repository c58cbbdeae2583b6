"""How far people walk to sites.

A walk goes straight to the nearest street, along streets, and straight to the site. People may also cut across, at
`DETOUR` times the straight line, where no street lies between the two ends or either is far from every street.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.spatial import KDTree

from hexhaven.errors import TooLarge
from hexhaven.planning import Floats, Indices, Progress, quietly, space
from hexhaven.planning.space import Segments
from hexhaven.planning.streets import Streets

OFF_STREET_M = 250.0
DETOUR = 1.4
MOST_PAIRS = 20_000_000
_PAIRS_AT_ONCE = 1_000_000
_STEP = "Measuring walks"


@dataclass(frozen=True)
class Network:
    """Streets whose last nodes are where homes join them: one for each home with a finite `access_m`."""

    nodes: Floats
    edges: Indices
    access_m: Floats

    @classmethod
    def joining(cls, homes: Floats, streets: Streets, progress: Progress = quietly) -> "Network":
        segments = Segments(streets.nodes, streets.edges)
        segment, fraction, access_m = segments.nearest(homes, OFF_STREET_M, progress)
        joined = np.isfinite(access_m)
        nodes, edges, _ = segments.cut(segment[joined], fraction[joined])
        return cls(nodes, edges, access_m)


class Walks:
    """Walks from homes to sites, along the network, or in straight lines if there is none."""

    def __init__(self, homes: Floats, sites: Floats, network: Network | None, progress: Progress = quietly) -> None:
        self.homes, self.sites, self._progress = homes, sites, progress
        self._graph: csr_array | None = None
        self._detour = 1.0 if network is None else DETOUR
        self._home_access_m, self._site_access_m = np.full(len(homes), np.inf), np.full(len(sites), np.inf)
        if network is not None:
            self._home_access_m = network.access_m
            self._graph = self._joined(network)

    def _joined(self, network: Network) -> csr_array:
        """One way from sites, through the streets, to homes. Homes are numbered first, and sites last."""
        segments = Segments(network.nodes, network.edges)
        segment, fraction, self._site_access_m = segments.nearest(self.sites, OFF_STREET_M, self._progress)
        first_site = len(self.homes) + len(network.nodes)
        home, site = np.flatnonzero(np.isfinite(network.access_m)), np.flatnonzero(np.isfinite(self._site_access_m))
        a, b = network.edges.T + len(self.homes)
        segment, fraction, access_m = segment[site], fraction[site], self._site_access_m[site]
        street_m = segments.length_m
        links = (
            (a, b, street_m),
            (b, a, street_m),
            (np.arange(first_site - len(home), first_site), home, network.access_m[home]),
            (first_site + site, a[segment], access_m + street_m[segment] * fraction),
            (first_site + site, b[segment], access_m + street_m[segment] * (1 - fraction)),
        )
        tails, heads, lengths_m = zip(*links, strict=True)
        ends = (np.concatenate(tails, dtype=np.int32), np.concatenate(heads, dtype=np.int32))
        return csr_array((np.concatenate(lengths_m), ends), shape=(first_site + len(self.sites),) * 2)

    @cached_property
    def _home_tree(self) -> KDTree:
        return space.tree_of(self.homes)

    def _across(self, sites: Indices, straight_m: float) -> tuple[Indices, Indices, Floats]:
        """The walks that cut across, among pairs this near: the place in `sites`, the home and the distance."""
        site, home, apart_m = space.close_pairs(self.sites[sites], self._home_tree, straight_m)
        allowed = apart_m <= self._site_access_m[sites][site] + self._home_access_m[home]
        return site[allowed], home[allowed], apart_m[allowed] * self._detour

    def _along(self, groups: Indices, radius_m: float) -> tuple[Floats, Indices, Indices]:
        """The walks along streets from the nearest of each row of sites, as CSR arrays."""
        from hexhaven.planning.kernels import walk

        assert self._graph is not None
        graph, sources = self._graph, groups.astype(np.int64) + self._graph.shape[0] - len(self.sites)
        return walk(graph.indptr, graph.indices, graph.data, sources, len(self.homes), radius_m)

    def nearest_m(self, sites: Indices) -> Floats:
        """Each home's walk to the nearest of these sites; infinite if there is no way to any."""
        distance_m = np.full(len(self.homes), np.inf)
        on_street = sites[np.isfinite(self._site_access_m[sites])]
        if len(on_street):
            along_m, home, _ = self._along(on_street[None], np.inf)
            distance_m[home] = along_m
            self._progress(_STEP, 0, 1)
            _, home, across_m = self._across(on_street, OFF_STREET_M + self._site_access_m[on_street].max())
            np.minimum.at(distance_m, home, across_m)
        remote = np.isinf(self._home_access_m)
        for ends, homes in ((sites, remote), (np.setdiff1d(sites, on_street), ~remote)):
            tree, home = space.tree_of(self.sites[ends]), np.flatnonzero(homes)
            for part in space.batches(len(home) if len(ends) else 0, _STEP, self._progress):
                across_m = tree.query(self.homes[home[part]])[0] * self._detour
                distance_m[home[part]] = np.minimum(distance_m[home[part]], across_m)
        return distance_m

    def reach(self, sites: Indices, radius_m: float) -> csr_array:
        """Sites by homes. A pair within the radius holds the metres to spare plus one, so nearer is greater."""
        some = self.sites[sites[:: len(sites) // 200 + 1]]
        each = self._home_tree.query_ball_point(some, radius_m, return_length=True).sum() / max(len(some), 1)
        if each * len(sites) > MOST_PAIRS:
            raise TooLarge(
                f"about {each * len(sites):,.0f} pairs of a site and a home lie within {radius_m:g} m",
                detail=f"The limit is {MOST_PAIRS:,}.",
                hint="Use a smaller radius, fewer candidates or a smaller study.",
            )
        parts, at_once = [csr_array((0, len(self.homes)))], int(_PAIRS_AT_ONCE / (each + 200)) + 1
        for part in space.batches(len(sites), _STEP, self._progress, at_once):
            shape = (part.stop - part.start, len(self.homes))
            site, home, across_m = self._across(sites[part], radius_m / self._detour)
            found = csr_array((radius_m + 1 - across_m, (site.astype(np.int32), home.astype(np.int32))), shape)
            if self._graph is not None:
                along_m, home, starts = self._along(sites[part, None], radius_m)
                found = found.maximum(csr_array((radius_m + 1 - along_m, home, starts), shape))
            parts.append(found)
        return vstack(parts, format="csr")
