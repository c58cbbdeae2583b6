"""How far people walk to sites.

A walk goes straight to the nearest street, along streets, and straight to the site. People may also cut across, at
`DETOUR` times the straight line, where no street lies between the two ends or either is far from every street.
"""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.spatial import KDTree

from hexhaven.errors import TooLarge
from hexhaven.model import Progress, silent
from hexhaven.planning import Floats, Indices, space
from hexhaven.planning.streets import Streets

OFF_STREET_M = 250.0
DETOUR = 1.4
MOST_PAIRS = 20_000_000
_PAIRS_AT_ONCE = 1_000_000
STEP = "Measuring walks"


def check_pairs(pairs: float, radius_m: float, limit: int = MOST_PAIRS) -> None:
    if pairs > limit:
        raise TooLarge(
            f"about {pairs:,.0f} pairs of a site and a home lie within {radius_m:g} m",
            detail=f"The limit is {limit:,}.",
            hint="Use a smaller radius, fewer candidates or a smaller study.",
        )


class Walks:
    """Walks from homes to sites, along the streets, or in straight lines if there are none."""

    def __init__(self, homes: Floats, sites: Floats, streets: Streets | None, progress: Progress = silent) -> None:
        self.homes, self.sites, self._progress = homes, sites, progress
        self._graph: csr_array | None = None
        self._detour = 1.0 if streets is None else DETOUR
        self._home_access_m, self._site_access_m = np.full(len(homes), np.inf), np.full(len(sites), np.inf)
        if streets is not None:
            self._graph = self._joined(streets)

    def _joined(self, streets: Streets) -> csr_array:
        """One way from sites, through the streets, to homes. Homes are numbered first, and sites last."""
        segment, fraction, self._home_access_m = streets.nearest(self.homes, OFF_STREET_M, self._progress)
        home = np.flatnonzero(np.isfinite(self._home_access_m))
        # Its last nodes are where those homes join it.
        network = Streets(*space.cut(streets.nodes, streets.edges, segment[home], fraction[home])[:2])
        segment, fraction, self._site_access_m = network.nearest(self.sites, OFF_STREET_M, self._progress)
        first_site, site = len(self.homes) + len(network.nodes), np.flatnonzero(np.isfinite(self._site_access_m))
        a, b = network.edges.T + len(self.homes)
        segment, fraction, access_m = segment[site], fraction[site], self._site_access_m[site]
        street_m = network.length_m(network.edges.T)
        links = (
            (a, b, street_m),
            (b, a, street_m),
            (np.arange(first_site - len(home), first_site), home, self._home_access_m[home]),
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

    def _along(self, sites: Indices, radius_m: float) -> tuple[Floats, Indices, Indices]:
        """The walks along streets from each site, as CSR arrays."""
        from hexhaven.planning.paths import walk

        assert self._graph is not None
        graph, sources = self._graph, sites + self._graph.shape[0] - len(self.sites)
        return walk(graph.indptr, graph.indices, graph.data, sources, len(self.homes), radius_m)

    def reach(self, radius_m: float) -> csr_array:
        """Sites by homes. A pair within the radius holds the metres to spare plus one, so nearer is greater."""
        sites = np.arange(len(self.sites))
        some = self.sites[:: len(sites) // 200 + 1]
        each = self._home_tree.query_ball_point(some, radius_m, return_length=True).sum() / max(len(some), 1)
        check_pairs(each * len(sites), radius_m)
        parts, at_once = [csr_array((0, len(self.homes)))], int(_PAIRS_AT_ONCE / (each + 200)) + 1
        for part in space.batches(len(sites), STEP, self._progress, at_once):
            shape = (part.stop - part.start, len(self.homes))
            site, home, across_m = self._across(sites[part], radius_m / self._detour)
            found = csr_array((radius_m + 1 - across_m, (site.astype(np.int32), home.astype(np.int32))), shape)
            if self._graph is not None:
                along_m, home, starts = self._along(sites[part], radius_m)
                found = found.maximum(csr_array((radius_m + 1 - along_m, home, starts), shape))
            parts.append(found)
        return vstack(parts, format="csr")
