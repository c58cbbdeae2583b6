"""The loops of placing people and of bounds. A pair is an entry of a CSR matrix of sites by homes."""

import numpy as np
from numba import njit

from hexhaven.planning import NOBODY, Floats, Indices

_INTS, _FLOATS = "int32[::1]", "float64[::1]"


@njit(f"({_INTS}, {_INTS}, {_INTS}, {_FLOATS}, {_FLOATS}, {_FLOATS})", cache=True)
def admit(pairs: Indices, site: Indices, home: Indices, flow: Floats, waiting: Floats, room: Floats) -> None:
    """Send as many people as fit along each pair in turn."""
    for pair in pairs:
        moved = min(waiting[home[pair]], room[site[pair]])
        flow[pair] += moved
        waiting[home[pair]] -= moved
        room[site[pair]] -= moved


@njit(f"({_INTS}, {_INTS}, {_INTS}, {_INTS}, {_INTS}, {_INTS}, {_FLOATS}, {_FLOATS}, {_FLOATS})", cache=True)
def fill(
    roots: Indices,
    site_starts: Indices,
    site: Indices,
    home: Indices,
    home_starts: Indices,
    home_pairs: Indices,
    flow: Floats,
    waiting: Floats,
    room: Floats,
) -> None:
    """Fill each root by augmenting paths: it takes people from a site, which takes others, up to some who wait.

    It goes on from the flow that it is given, in fractions of a person; scipy's maximum_flow does neither.
    """
    seen = np.zeros(len(room), np.int64)
    queue, gives, taken_by = np.empty(len(room), np.int32), np.empty(len(room), np.int32), np.empty(len(room), np.int32)
    search, spent = 0, 1 << 62
    for root in roots:
        while room[root] > NOBODY and seen[root] != spent:
            search += 1
            queue[0], seen[root] = root, search
            done, queued, found = 0, 1, False
            while done < queued and not found:
                here = queue[done]
                done += 1
                for pair in range(site_starts[here], site_starts[here + 1]):
                    if waiting[home[pair]] > NOBODY:
                        found = True
                        moved, step = min(waiting[home[pair]], room[root]), here
                        while step != root:
                            moved, step = min(moved, flow[gives[step]]), site[taken_by[step]]
                        step = here
                        while step != root:
                            flow[gives[step]] -= moved
                            flow[taken_by[step]] += moved
                            step = site[taken_by[step]]
                        flow[pair] += moved
                        waiting[home[pair]] -= moved
                        room[root] -= moved
                    elif not found:
                        for entry in range(home_starts[home[pair]], home_starts[home[pair] + 1]):
                            other = home_pairs[entry]
                            if flow[other] > NOBODY and seen[site[other]] < search:
                                seen[site[other]], gives[site[other]], taken_by[site[other]] = search, other, pair
                                queue[queued] = site[other]
                                queued += 1
            if not found:
                # No path leads on from these sites, and filling others cannot make one.
                for entry in range(queued):
                    seen[queue[entry]] = spent


@njit(f"({_INTS}, {_INTS}, {_FLOATS}, {_FLOATS}, {_FLOATS})", cache=True)
def knapsacks(starts: Indices, home: Indices, people: Floats, worth: Floats, capacity: Floats) -> tuple[Floats, Floats]:
    """For each site alone, a bound on the worth of the people it can hold, and the share it takes of each pair.

    For any price p >= 0 the worth is at most p x capacity + the sum of people x (worth - p) where that is positive.
    Bisection looks for the best price, so the bound holds however roughly that is found.
    """
    bound, taken = np.zeros(len(capacity)), np.zeros(len(home))
    for site in range(len(capacity)):
        low, high, above_low, above_high, price = 0.0, 1.0, 0.0, 0.0, 0.0
        bound[site] = capacity[site]
        for _ in range(12):
            above, total = 0.0, price * capacity[site]
            for pair in range(starts[site], starts[site + 1]):
                if worth[home[pair]] > price:
                    above += people[home[pair]]
                    total += people[home[pair]] * (worth[home[pair]] - price)
            bound[site] = min(bound[site], total)
            if above > capacity[site]:
                low, above_low = price, above
            else:
                high, above_high = price, above
                if price == 0:
                    break
            price = (low + high) / 2
        margin = (capacity[site] - above_high) / (above_low - above_high) if high > 0 else 0.0
        for pair in range(starts[site], starts[site + 1]):
            taken[pair] = 1.0 if worth[home[pair]] > high else margin if worth[home[pair]] > low else 0.0
    return bound, taken
