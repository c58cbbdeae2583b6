"""The loops that find what lies near what. Each is faster if neighbours in its arrays are neighbours on the ground."""

from typing import Any

import numpy as np
from numba import njit

from hexhaven.planning import Floats, Indices

_FLOATS, _PLACES, _EDGES = "float64[::1]", "float64[:, ::1]", "int32[:, ::1]"
_JOINED = f"{_PLACES}, int64[::1], {_FLOATS}, {_FLOATS}"
_RUN_M, _RUN_EDGES = 200.0, 24

# The least x, y and z, and then the greatest.
_Box = tuple[float, float, float, float, float, float]
# The two axes that squares are laid along, their least values, the side, and how many squares there are along each.
_Grid = tuple[int, int, float, float, float, int, int]


@njit
def _apart_m2(places: Floats, one: Any, others: Floats, other: Any) -> float:
    x, y, z = places[one, 0] - others[other, 0], places[one, 1] - others[other, 1], places[one, 2] - others[other, 2]
    return float(x * x + y * y + z * z)


@njit
def _gridded(places: Floats, chosen: Indices, side_m: float) -> tuple[_Grid, Indices, Indices]:
    """Squares over the chosen places, where each square's start, and those places in order of their squares.

    The grid looks along the axis in which the places spread least. That makes nothing seem further than it is.
    """
    box = _box(places, chosen[0], chosen[0])
    for place in chosen:
        box = _both(box, _box(places, place, place))
    extent_m = np.array(box[3:]) - np.array(box[:3])
    u, v = (extent_m.argmin() + 1) % 3, (extent_m.argmin() + 2) % 3
    side_m = max(side_m, np.sqrt(extent_m[u] * extent_m[v] / len(chosen)))
    rows, columns = int(extent_m[u] / side_m) + 1, int(extent_m[v] / side_m) + 1
    least_u, least_v = box[u], box[v]
    square, starts = np.empty(len(chosen), np.int32), np.zeros(rows * columns + 2, np.int32)
    for nth, place in enumerate(chosen):
        square[nth] = int((places[place, u] - least_u) / side_m) * columns + int((places[place, v] - least_v) / side_m)
        starts[square[nth] + 2] += 1
    for entry in range(1, len(starts)):
        starts[entry] += starts[entry - 1]
    order = np.empty(len(chosen), np.int32)
    for nth, place in enumerate(chosen):
        order[starts[square[nth] + 1]] = place
        starts[square[nth] + 1] += 1
    return (u, v, least_u, least_v, side_m, rows, columns), starts, order


@njit
def _box(ends: Floats, a: Any, b: Any) -> _Box:
    x, y, z, x2, y2, z2 = ends[a, 0], ends[a, 1], ends[a, 2], ends[b, 0], ends[b, 1], ends[b, 2]
    return min(x, x2), min(y, y2), min(z, z2), max(x, x2), max(y, y2), max(z, z2)


@njit
def _both(a: _Box, b: _Box) -> _Box:
    return min(a[0], b[0]), min(a[1], b[1]), min(a[2], b[2]), max(a[3], b[3]), max(a[4], b[4]), max(a[5], b[5])


@njit
def _gap_m2(a: _Box, b: _Box) -> float:
    x, y, z = max(a[0] - b[3], b[0] - a[3], 0), max(a[1] - b[4], b[1] - a[4], 0), max(a[2] - b[5], b[2] - a[5], 0)
    return x * x + y * y + z * z


@njit
def _squares(grid: _Grid, box: _Box, margin_m: float) -> tuple[int, int, int, int]:
    """The squares near the box: the start, stop and step of the first in each row, and how many a row has."""
    u, v, least_u, least_v, side_m, rows, columns = grid
    top = int(max((box[u] - margin_m - least_u) / side_m, 0))
    bottom = int(min((box[u + 3] + margin_m - least_u) / side_m + 1, rows))
    left = int(max((box[v] - margin_m - least_v) / side_m, 0))
    right = int(min((box[v + 3] + margin_m - least_v) / side_m + 1, columns))
    return top * columns + left, (bottom if right > left else top) * columns + left, columns, right - left


@njit
def _run(nodes: Floats, edges: Indices, start: int) -> tuple[int, _Box]:
    """Where the edges from `start` stop lying close together, and their box."""
    stop, box = start + 1, _box(nodes, edges[start, 0], edges[start, 1])
    while stop < min(len(edges), start + _RUN_EDGES):
        grown = _both(box, _box(nodes, edges[stop, 0], edges[stop, 1]))
        if max(grown[3] - grown[0], grown[4] - grown[1], grown[5] - grown[2]) > _RUN_M:
            break
        stop, box = stop + 1, grown
    return stop, box


@njit
def _unpack(nodes: Floats, edges: Indices, lines: Floats) -> bool:
    """Give each edge a row of `lines`: its start, its step, and one over the square of its length."""
    for edge in range(len(edges)):
        for axis in range(3):
            lines[edge, axis] = nodes[edges[edge, 0], axis]
            lines[edge, 3 + axis] = nodes[edges[edge, 1], axis] - lines[edge, axis]
        lines[edge, 6] = 1 / max(lines[edge, 3] ** 2 + lines[edge, 4] ** 2 + lines[edge, 5] ** 2, 1e-12)
    return True


@njit
def _nearest_line(places: Floats, place: Any, lines: Floats, count: int) -> tuple[int, float, float]:
    """Which of the first lines is nearest to the place, how far along it, and the square of the distance."""
    at_x, at_y, at_z, best = places[place, 0], places[place, 1], places[place, 2], (0, 0.0, np.inf)
    for line in range(count):
        x, y, z = at_x - lines[line, 0], at_y - lines[line, 1], at_z - lines[line, 2]
        dx, dy, dz = lines[line, 3], lines[line, 4], lines[line, 5]
        along = min(max((x * dx + y * dy + z * dz) * lines[line, 6], 0.0), 1.0)
        away_m2 = (x - along * dx) ** 2 + (y - along * dy) ** 2 + (z - along * dz) ** 2
        if away_m2 < best[2]:
            best = line, along, away_m2
    return best


@njit(f"({_PLACES}, {_PLACES}, {_EDGES}, float64)", cache=True)
def nearest_segments(places: Floats, nodes: Floats, edges: Indices, limit_m: float) -> tuple[Indices, Floats, Floats]:
    """Each place's nearest edge, the fraction along it and the distance, which is infinite past the limit."""
    best_m2, segment, fraction = np.full(len(places), limit_m**2), np.full(len(places), -1), np.zeros(len(places))
    runs, stop = [(0, 0, _box(places, 0, 0))][:0], 0
    while stop < len(edges):
        start, (stop, box) = stop, _run(nodes, edges, stop)
        runs.append((start, stop, box))
    lines = np.empty((_RUN_EDGES, 7))
    # Most places are beside a street, and only the rest need look further.
    for least_m2, margin_m in (-1.0, limit_m / 8), ((limit_m / 8) ** 2, limit_m):
        unsure = np.flatnonzero(best_m2 > least_m2)
        if not len(unsure):
            break
        grid, starts, order = _gridded(places, unsure, limit_m)
        for start, stop, box in runs:
            (first, last, step, across), ready = _squares(grid, box, margin_m), False
            while first < last:
                for entry in range(starts[first], starts[first + across]):
                    place = order[entry]
                    if least_m2 < _gap_m2(box, _box(places, place, place)) <= min(best_m2[place], margin_m**2):
                        ready = ready or _unpack(nodes, edges[start:stop], lines)
                        edge, along, away_m2 = _nearest_line(places, place, lines, stop - start)
                        if away_m2 < best_m2[place]:
                            best_m2[place], segment[place], fraction[place] = away_m2, start + edge, along
                first += step
    return segment, fraction, np.where(segment >= 0, np.sqrt(best_m2), np.inf)


@njit(f"({_PLACES}, {_PLACES}, int64[:, ::1], int64[:, ::1], float64)", cache=True)
def close_edges(middles: Floats, nodes: Floats, others: Indices, edges: Indices, apart_m: float) -> Indices:
    """Rows of one of `edges` and one of `others` that is no longer, among them all such pairs that come this near.

    `middles` are those of the others.
    """
    grid, starts, order = _gridded(middles, np.arange(len(middles)), max(apart_m, 10.0))
    found = [0][:0]
    for edge in range(len(edges)):
        box = _box(nodes, edges[edge, 0], edges[edge, 1])
        length_m2 = _apart_m2(nodes, edges[edge, 0], nodes, edges[edge, 1])
        first, last, step, across = _squares(grid, box, np.sqrt(length_m2) / 2 + apart_m)
        for square in range(first, last, step):
            for other in order[starts[square] : starts[square + across]]:
                a, b = others[other, 0], others[other, 1]
                if _gap_m2(box, _box(nodes, a, b)) <= apart_m**2 and _apart_m2(nodes, a, nodes, b) <= length_m2:
                    found.append(edge)
                    found.append(other)
    return np.array(found).reshape(-1, 2)


@njit
def _contenders(places: Floats, sites: Floats, kept: Floats) -> Floats:
    """The sites that may be the nearest to one of the places, written at the start of `kept`."""
    middle, radius_m2, least_m2, count = len(places) // 2, 0.0, np.inf, 0
    for place in range(len(places)):
        radius_m2 = max(radius_m2, _apart_m2(places, place, places, middle))
    for site in range(len(sites)):
        least_m2 = min(least_m2, _apart_m2(sites, site, places, middle))
    furthest_m2 = (np.sqrt(least_m2) + 2 * np.sqrt(radius_m2) + 1e-6) ** 2
    for site in range(len(sites)):
        kept[count, 0], kept[count, 1], kept[count, 2] = sites[site, 0], sites[site, 1], sites[site, 2]
        count += _apart_m2(sites, site, places, middle) <= furthest_m2
    return kept[:count]


@njit(f"({_PLACES}, {_PLACES})", cache=True)
def nearest_m(places: Floats, sites: Floats) -> Floats:
    """The straight line from each place to the nearest site. Runs of places share the work that a KD-tree repeats."""
    least_m, kept = np.empty(len(places)), np.empty((3, len(sites), 3))
    many = some = few = sites
    for place in range(len(places)):
        if place % 2048 == 0:
            many = _contenders(places[place : place + 2048], sites, kept[0])
        if place % 256 == 0:
            some = _contenders(places[place : place + 256], many, kept[1])
        if place % 32 == 0:
            few = _contenders(places[place : place + 32], some, kept[2])
        least_m2 = np.inf
        for site in range(len(few)):
            least_m2 = min(least_m2, _apart_m2(places, place, few, site))
        least_m[place] = np.sqrt(least_m2)
    return least_m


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
    grid, starts, order = _gridded(homes, np.arange(len(homes)), furthest_m / 4)
    for site in np.flatnonzero(np.isfinite(site_access_m)):
        first, stop, step, across = _squares(grid, _box(sites, site, site), furthest_m)
        for square in range(first, stop, step):
            for home in order[starts[square] : starts[square + across]]:
                access_m = home_access_m[home] + site_access_m[site]
                apart_m = np.sqrt(_apart_m2(homes, home, sites, site))
                if apart_m <= access_m < np.inf:
                    distance_m[home] = min(distance_m[home], apart_m * detour)
                if home_segment[home] == site_segment[site]:
                    distance_m[home] = min(distance_m[home], access_m + abs(home_along_m[home] - site_along_m[site]))
