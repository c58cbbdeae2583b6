"""The raster kernels. Pixel (row, column) is the unit square from x = column, y = row; NaN is no data."""

import numpy as np
from numba import njit

from hexhaven.zonal.earth import Floats, Integers

# The columns of `cover`'s result. `AREA` is the polygon's own; `INSIDE` is the part on the raster, and `PIXELS` the
# part with data. The `GROUND` ones and the moments weigh each pixel by its row's ground area.
AREA, INSIDE, GROUND_INSIDE, PIXELS, GROUND, SUM, MOMENT, MOMENT2, MIN, MAX, CLASSES = range(11)

_TOUCH = 1e-10


@njit(error_model="numpy", forceinline=True)
def _add_edge(steps: Floats, width: int, height: int, x0: float, y0: float, x1: float, y1: float) -> None:
    """Add how an edge changes the covered share from each pixel to the next on its right, as font rasterisers do."""
    sign = 1.0
    if y0 > y1:
        x0, y0, x1, y1, sign = x1, y1, x0, y0, -1.0
    if y0 == y1:
        return
    run = (x1 - x0) / (y1 - y0)
    for row in range(max(0, int(np.floor(y0))), min(height, int(np.ceil(y1)))):
        top, bottom = max(y0, row), min(y1, row + 1)
        a, b = x0 + (top - y0) * run, x0 + (bottom - y0) * run
        left, right = min(a, b), max(a, b)
        rise, line = sign * (bottom - top), row * (width + 1)
        if right <= 0:
            steps[line] += rise
        elif left < width:
            column = max(0, int(left))
            if left >= 0 and right <= column + 1:
                beyond = rise * ((left + right) / 2 - column)
                steps[line + column] += rise - beyond
                steps[line + column + 1] += beyond
                continue
            rate = rise / (right - left)
            if left < 0:
                steps[line] -= rate * left
                left = 0.0
            while left < right and column < width:
                stop = min(right, column + 1)
                part = rate * (stop - left)
                beyond = part * ((left + stop) / 2 - column)
                steps[line + column] += part - beyond
                steps[line + column + 1] += beyond
                left, column = stop, column + 1


@njit("(f8[:, ::1], f8[::1], f8[:, ::1], i8[::1], i8)", cache=True, error_model="numpy", fastmath={"contract"})
def cover(values: Floats, row_areas: Floats, corners: Floats, starts: Integers, classes: int) -> Floats:
    """Sums over each polygon, with every pixel weighed by the exact share of it that the polygon covers.

    With `classes`, pixels hold class numbers, and the result has a column of ground area for each from `CLASSES` on.
    """
    found = np.zeros((len(starts) - 1, CLASSES + classes))
    steps = np.zeros(0)
    for polygon in range(len(found)):
        first, end = starts[polygon], starts[polygon + 1]
        west, east, top, bottom, area = np.inf, -np.inf, np.inf, -np.inf, 0.0
        for n in range(first, end):
            west, east = min(west, corners[n, 0]), max(east, corners[n, 0])
            top, bottom = min(top, corners[n, 1]), max(bottom, corners[n, 1])
        column0, row0 = int(max(0.0, west)), int(max(0.0, top))
        width = int(min(np.ceil(east), values.shape[1])) - column0
        height = int(min(np.ceil(bottom), values.shape[0])) - row0
        if width <= 0 or height <= 0:
            continue
        if len(steps) < height * (width + 1):
            steps = np.zeros(2 * height * (width + 1))
        x0, y0 = corners[end - 1, 0] - column0, corners[end - 1, 1] - row0
        for n in range(first, end):
            x1, y1 = corners[n, 0] - column0, corners[n, 1] - row0
            _add_edge(steps, width, height, x0, y0, x1, y1)
            area += (x0 + x1) * (y0 - y1) / 2
            x0, y0 = x1, y1

        sign, touch = np.sign(area), _TOUCH * min(1.0, 1e3 * abs(area))
        low, high = np.inf, -np.inf
        for row in range(height):
            share = inside = pixels = total = squares = 0.0
            line, ground = np.uint64(row * (width + 1)), row_areas[row0 + row]
            for column in range(np.uint64(width)):
                share += sign * steps[line + column]
                steps[line + column] = 0
                if share > touch:
                    inside += share
                    value = values[np.uint64(row0 + row), np.uint64(column0) + column]
                    if not np.isnan(value):
                        pixels += share
                        total += share * value
                        squares += share * value * value
                        low, high = value if value < low else low, value if value > high else high
                        if classes:
                            found[polygon, CLASSES + int(value)] += share * ground
            steps[line + np.uint64(width)] = 0
            found[polygon, INSIDE] += inside
            found[polygon, GROUND_INSIDE] += inside * ground
            found[polygon, PIXELS] += pixels
            found[polygon, GROUND] += pixels * ground
            found[polygon, SUM] += total
            found[polygon, MOMENT] += total * ground
            found[polygon, MOMENT2] += squares * ground
        found[polygon, AREA], found[polygon, MIN], found[polygon, MAX] = abs(area), low, high
    return found


@njit(error_model="numpy")
def _rise(heights: Floats, row: int, column: int, down: int, right: int) -> float:
    """Horn's weighted difference along one axis, made one-sided wherever a neighbour is missing."""
    total = weights = 0.0
    for side in range(-1, 2):
        r, c = row + side * right, column + side * down
        before, middle, after = heights[r - down, c - right], heights[r, c], heights[r + down, c + right]
        difference = (after - before) / 2
        if np.isnan(difference):
            difference = middle - before if np.isnan(after) else after - middle
        if not np.isnan(difference):
            total += (2 - abs(side)) * difference
            weights += 2 - abs(side)
    return total / weights if weights else 0.0


@njit("(f8[:, ::1], f8[:, :, ::1], f8[:, ::1])", cache=True, error_model="numpy")
def gradients(heights: Floats, by_row: Floats, by_column: Floats) -> Floats:
    """The steepest rise per ground metre at each pixel but the outer ones.

    A step of (x, y) pixels is √(Ex² + 2Fxy + Gy²) metres. `by_row` holds E, F and G at a few columns of each row,
    and `by_column` holds, for each column, the one of those before it and how far it is towards the next.
    """
    found = np.empty((heights.shape[0] - 2, heights.shape[1] - 2))
    for row in range(found.shape[0]):
        above, level, below, known = heights[row], heights[row + 1], heights[row + 2], by_row[row]
        for n in range(found.shape[1]):
            if np.isnan(level[n + 1]):
                found[row, n] = np.nan
                continue
            x = (above[n + 2] - above[n] + 2 * (level[n + 2] - level[n]) + below[n + 2] - below[n]) / 8
            y = (below[n] - above[n] + 2 * (below[n + 1] - above[n + 1]) + below[n + 2] - above[n + 2]) / 8
            if np.isnan(x + y):
                x, y = _rise(heights, row + 1, n + 1, 0, 1), _rise(heights, row + 1, n + 1, 1, 0)
            k, t = np.uint64(by_column[n, 0]), by_column[n, 1]
            after = k + np.uint64(1)
            e = known[k, 0] + t * (known[after, 0] - known[k, 0])
            f = known[k, 1] + t * (known[after, 1] - known[k, 1])
            g = known[k, 2] + t * (known[after, 2] - known[k, 2])
            found[row, n] = np.sqrt((g * x * x - 2 * f * x * y + e * y * y) / (e * g - f * f))
    return found
