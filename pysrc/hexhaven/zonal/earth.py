"""The WGS 84 ellipsoid. H3 reads latitudes as if on a sphere, so a place is a unit vector until it is measured."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

EQUATORIAL_RADIUS_M = 6378137.0
ECCENTRICITY2 = 0.00669437999014
MEAN_RADIUS_M = 6371008.8
DEGREE_M = 111_195.0


def vectors(degrees: Floats) -> Floats:
    """Rows of longitude and latitude as unit vectors."""
    # Two tangents of half-angles cost far less than two sines and two cosines.
    u, v = np.tan(np.multiply(degrees.T, np.pi / 360, order="C"))
    u2, v2 = u * u, v * v
    found = np.empty((len(degrees), 3))
    across = (1 - v2) / ((1 + v2) * (1 + u2))
    found[:, 0], found[:, 1], found[:, 2] = across * (1 - u2), across * (u + u), (v + v) / (1 + v2)
    return found


def degrees(directions: Floats) -> Floats:
    """Rows of longitude and latitude, from vectors of any length."""
    x, y, z = directions.T
    return np.degrees(np.column_stack([np.arctan2(y, x), np.arctan2(z, np.sqrt(x * x + y * y))]))


def metres(places: Floats) -> Floats:
    """Unit vectors as positions on the ellipsoid, from the Earth's centre."""
    positions = places * (EQUATORIAL_RADIUS_M / np.sqrt(1 - ECCENTRICITY2 * places[:, 2:] ** 2))
    positions[:, 2] *= 1 - ECCENTRICITY2
    return positions


def fence(outline: Floats) -> Floats:
    """Planes through the Earth's centre that box these unit vectors in; none if they spread too far for that.

    A place is inside where its dot product with every plane is positive.
    """
    centre = outline.mean(axis=0)
    depth = outline @ centre
    if depth.min() < 0.1:
        return np.empty((0, 3))
    sideways = np.linalg.svd(centre[None])[2][1:]
    slopes = outline @ sideways.T / depth[:, None]
    return np.vstack([sideways - np.outer(slopes.min(0), centre), np.outer(slopes.max(0), centre) - sideways])
