"""The loops of walking: joining places to streets, and shortest paths along them."""

from typing import Any

import numpy as np
from numba import njit

from hexhaven.planning import Floats, Indices

_INTS, _FLOATS, _PLACES, _EDGES = "int32[::1]", "float64[::1]", "float64[:, ::1]", "int32[:, ::1]"
_GRAPH = f"{_INTS}, {_INTS}, {_FLOATS}"
_JOINED = f"{_PLACES}, int64[::1], {_FLOATS}, {_FLOATS}"
_BAND_M = 100.0

# The two axes that squares are laid along, their least values, the side, and how many squares there are along each.
_Grid = tuple[int, int, float, float, float, int, int]


@njit
def _apart_m(places: Floats, one: Any, others: Floats, other: Any) -> float:
    x, y, z = places[one, 0] - others[other, 0], places[one, 1] - others[other, 1], places[one, 2] - others[other, 2]
    return float(np.sqrt(x * x + y * y + z * z))


@njit
def _gridded(places: Floats, side_m: float) -> tuple[_Grid, Indices, Indices]:
    """Squares over the places, where each square's start, and the places in order of their squares.

    The grid looks along the axis in which the places spread least. That makes nothing seem further than it is.
    """
    low, high = places[0].copy(), places[0].copy()
    for place in range(len(places)):
        for axis in range(3):
            low[axis], high[axis] = min(low[axis], places[place, axis]), max(high[axis], places[place, axis])
    extent_m = high - low
    u, v = (extent_m.argmin() + 1) % 3, (extent_m.argmin() + 2) % 3
    side_m = max(side_m, np.sqrt(extent_m[u] * extent_m[v] / len(places)))
    rows, columns = int(extent_m[u] / side_m) + 1, int(extent_m[v] / side_m) + 1
    square, starts = np.empty(len(places), np.int32), np.zeros(rows * columns + 2, np.int32)
    for place in range(len(places)):
        square[place] = int((places[place, u] - low[u]) / side_m) * columns + int((places[place, v] - low[v]) / side_m)
        starts[square[place] + 2] += 1
    for entry in range(1, len(starts)):
        starts[entry] += starts[entry - 1]
    order = np.empty(len(places), np.int32)
    for place in range(len(places)):
        order[starts[square[place] + 1]] = place
        starts[square[place] + 1] += 1
    return (u, v, low[u], low[v], side_m, rows, columns), starts, order


@njit(inline="always")
def _squares(grid: _Grid, ends: Floats, a: Any, b: Any, margin_m: float) -> tuple[int, int, int, int]:
    """The squares near the segment from `a` to `b`: the range of rows' first squares, its step, and a row's length."""
    u, v, least_u, least_v, side_m, rows, columns = grid
    scale = 1 / side_m
    top = int(max((min(ends[a, u], ends[b, u]) - margin_m - least_u) * scale, 0))
    bottom = int(min((max(ends[a, u], ends[b, u]) + margin_m - least_u) * scale + 1, rows))
    left = int(max((min(ends[a, v], ends[b, v]) - margin_m - least_v) * scale, 0))
    right = int(min((max(ends[a, v], ends[b, v]) + margin_m - least_v) * scale + 1, columns))
    return top * columns + left, (bottom if right > left else top) * columns + left, columns, right - left


@njit(f"({_PLACES}, {_PLACES}, {_EDGES}, float64)", cache=True)
def nearest_segments(places: Floats, nodes: Floats, edges: Indices, limit_m: float) -> tuple[Indices, Floats, Floats]:
    """Each place's nearest edge, the fraction along it and the distance, which is infinite past the limit."""
    grid, starts, order = _gridded(places, limit_m / 2)
    ordered = np.empty_like(places)
    for entry in range(len(order)):
        ordered[entry, 0], ordered[entry, 1], ordered[entry, 2] = places[order[entry]]
    best, segment, fraction = np.full(len(order), limit_m**2), np.full(len(order), -1), np.zeros(len(order))
    for edge in range(len(edges)):
        a, b = edges[edge, 0], edges[edge, 1]
        first, stop, step, across = _squares(grid, nodes, a, b, limit_m)
        x, y, z = nodes[a, 0], nodes[a, 1], nodes[a, 2]
        dx, dy, dz = nodes[b, 0] - x, nodes[b, 1] - y, nodes[b, 2] - z
        scale = 1 / max(dx * dx + dy * dy + dz * dz, 1e-12)
        while first < stop:
            for entry in range(np.uint64(starts[first]), np.uint64(starts[first + across])):
                px, py, pz = ordered[entry, 0] - x, ordered[entry, 1] - y, ordered[entry, 2] - z
                along = min(max((px * dx + py * dy + pz * dz) * scale, 0.0), 1.0)
                squared = (px - along * dx) ** 2 + (py - along * dy) ** 2 + (pz - along * dz) ** 2
                if squared < best[entry]:
                    best[entry], segment[order[entry]], fraction[order[entry]] = squared, edge, along
            first += step
    distance_m = np.empty(len(order))
    for entry in range(len(order)):
        distance_m[order[entry]] = np.sqrt(best[entry]) if segment[order[entry]] >= 0 else np.inf
    return segment, fraction, distance_m


@njit(f"({_JOINED}, {_JOINED}, float64, float64, {_FLOATS})", cache=True)
def shortcuts(
    homes: Floats,
    home_segment: Indices,
    home_along_m: Floats,
    home_access_m: Floats,
    sites: Floats,
    site_segment: Indices,
    site_along_m: Floats,
    site_access_m: Floats,
    furthest_m: float,
    detour: float,
    distance_m: Floats,
) -> None:
    """Lower `distance_m` by the walks between homes and sites on streets that pass no node: across, or on one edge."""
    grid, starts, order = _gridded(homes, furthest_m / 4)
    for site in np.flatnonzero(np.isfinite(site_access_m)):
        first, stop, step, across = _squares(grid, sites, site, site, furthest_m)
        for square in range(first, stop, step):
            for home in order[starts[square] : starts[square + across]]:
                access_m = home_access_m[home] + site_access_m[site]
                apart_m = _apart_m(homes, home, sites, site)
                if apart_m <= access_m < np.inf:
                    distance_m[home] = min(distance_m[home], apart_m * detour)
                if home_segment[home] == site_segment[site]:
                    distance_m[home] = min(distance_m[home], access_m + abs(home_along_m[home] - site_along_m[site]))


@njit(f"({_PLACES}, {_EDGES})", cache=True)
def linked(nodes: Floats, edges: Indices) -> tuple[Indices, Indices, Floats]:
    """The edges both ways, as CSR arrays: where each node's links start, their heads and their lengths."""
    starts = np.zeros(len(nodes) + 2, np.int32)
    for node in edges.ravel():
        starts[node + 2] += 1
    for entry in range(1, len(starts)):
        starts[entry] += starts[entry - 1]
    heads, lengths_m = np.empty(edges.size, np.int32), np.empty(edges.size)
    for edge in range(len(edges)):
        a, b = edges[edge, 0], edges[edge, 1]
        length_m = _apart_m(nodes, a, nodes, b)
        for tail, head in (a, b), (b, a):
            heads[starts[tail + 1]], lengths_m[starts[tail + 1]] = head, length_m
            starts[tail + 1] += 1
    return starts[:-1], heads, lengths_m


@njit
def _search(
    starts: Indices, heads: Indices, lengths_m: Floats, band: list[Any], best_m: Floats, radius_m: float
) -> list[Any]:
    """Lower `best_m` by the paths from the nodes in `band`, up to the radius. Gives the nodes that it reaches anew.

    This needs no heap: it works outwards in bands, and visits a node again whenever a shorter way to it turns up.
    """
    reached, band_m = band[:0], 0.0
    while band:
        beyond, least_m, done = band[:0], np.inf, 0
        while done < len(band):
            node = band[done]
            done += 1
            if best_m[node] >= band_m:
                beyond.append(node)
                least_m = min(least_m, best_m[node])
                continue
            for link in range(starts[node], starts[node + 1]):
                head, next_m = np.int64(heads[link]), best_m[node] + lengths_m[link]
                if next_m < best_m[head] and next_m <= radius_m:
                    if radius_m < best_m[head]:
                        reached.append(head)
                    best_m[head] = next_m
                    band.append(head)
        band, band_m = beyond, least_m + _BAND_M
    return reached


@njit(f"({_GRAPH}, int64[::1], {_FLOATS})", cache=True)
def spread(starts: Indices, heads: Indices, lengths_m: Floats, seeds: Indices, best_m: Floats) -> None:
    """Lower `best_m` by the paths that lead on from the seeds."""
    _search(starts, heads, lengths_m, list(seeds), best_m, np.inf)


@njit(f"({_GRAPH}, int64[::1], int64, float64)", cache=True)
def walk(
    starts: Indices, heads: Indices, lengths_m: Floats, sources: Indices, homes: int, radius_m: float
) -> tuple[Floats, Indices, Indices]:
    """Shortest paths from each source, up to a finite radius, to the nodes numbered below `homes`, as CSR arrays.

    scipy's Dijkstra would fill a dense row of the whole network for each.
    """
    best_m = np.full(len(starts), np.inf)
    rows = np.zeros(len(sources) + 1, np.int32)
    distance_m, home = [0.0][:0], [0][:0]
    for row, source in enumerate(sources):
        best_m[source] = 0
        for node in _search(starts, heads, lengths_m, [source], best_m, radius_m):
            if node < homes:
                distance_m.append(best_m[node])
                home.append(node)
            best_m[node] = np.inf
        rows[row + 1] = len(home)
    return np.array(distance_m), np.array(home, np.int32), rows
