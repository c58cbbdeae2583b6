"""Lengths and areas on the ellipsoid. Vertices are directions from the Earth's centre, and edges are great circles."""

import numpy as np
from numba import njit

from hexhaven.zonal.earth import ECCENTRICITY2, EQUATORIAL_RADIUS_M, Floats, Integers
from hexhaven.zonal.wkb import POINT, SHELL


@njit(inline="always")
def dot(a: Floats, i: int, b: Floats, j: int) -> float:
    return a[i, 0] * b[j, 0] + a[i, 1] * b[j, 1] + a[i, 2] * b[j, 2]


@njit(error_model="numpy", forceinline=True)
def area_m2(ring: Floats, start: int, end: int) -> float:
    """A ring's area, positive if anticlockwise: a fan of solid angles, each times the two radii of curvature."""
    total = ax = ay = az = bx = by = bz = 0.0
    for n in range(start, end):
        scale = 1 / np.sqrt(dot(ring, n, ring, n))
        cx, cy, cz = ring[n, 0] * scale, ring[n, 1] * scale, ring[n, 2] * scale
        if n == start:
            ax, ay, az = cx, cy, cz
        elif n > start + 1:
            ux, uy, uz, vx, vy, vz = bx - ax, by - ay, bz - az, cx - ax, cy - ay, cz - az
            volume = ax * (uy * vz - uz * vy) + ay * (uz * vx - ux * vz) + az * (ux * vy - uy * vx)
            ab, bc, ca = ax * bx + ay * by + az * bz, bx * cx + by * cy + bz * cz, cx * ax + cy * ay + cz * az
            tangent = volume / (1 + ab + bc + ca)  # Van Oosterom and Strackee 1983
            half_angle = tangent if abs(tangent) < 1e-7 else np.arctan2(volume, 1 + ab + bc + ca)
            # The mean of sin²(latitude), from the middles of the sides.
            sine2 = ((az + bz) ** 2 / (1 + ab) + (bz + cz) ** 2 / (1 + bc) + (cz + az) ** 2 / (1 + ca)) / 6
            total += 2 * half_angle / (1 - ECCENTRICITY2 * sine2) ** 2
        bx, by, bz = cx, cy, cz
    return total * EQUATORIAL_RADIUS_M**2 * (1 - ECCENTRICITY2)


@njit(error_model="numpy", forceinline=True)
def length_m(places: Floats, first: int, second: int) -> float:
    near = 1 / np.sqrt(1 - ECCENTRICITY2 * places[first, 2] ** 2)
    far = 1 / np.sqrt(1 - ECCENTRICITY2 * places[second, 2] ** 2)
    dx = places[second, 0] * far - places[first, 0] * near
    dy = places[second, 1] * far - places[first, 1] * near
    dz = (places[second, 2] * far - places[first, 2] * near) * (1 - ECCENTRICITY2)
    chord2 = dx * dx + dy * dy + dz * dz
    return EQUATORIAL_RADIUS_M * np.sqrt(chord2) * (1 + chord2 / 24)


@njit("(f8[:, ::1], i8[::1], i8[::1])", cache=True)
def measure(places: Floats, starts: Integers, kinds: Integers) -> Floats:
    """1 for each point, each line's length in metres, and each ring's signed area in square metres."""
    sizes = np.zeros(len(kinds))
    for path in range(len(kinds)):
        if kinds[path] == POINT:
            sizes[path] = 1
        elif kinds[path] >= SHELL:
            sizes[path] = area_m2(places, starts[path], starts[path + 1])
        else:
            for n in range(starts[path], starts[path + 1] - 1):
                sizes[path] += length_m(places, n, n + 1)
    return sizes
