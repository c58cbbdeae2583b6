"""The raster kernels. Pixel (row, column) is the unit square from x = column, y = row; NaN is no data."""

import numpy as np
from numba import njit

from hexhaven.zonal.earth import Floats, Integers

# The columns of `cover`'s result. `GROUND`, the area with data, and the moments weigh each pixel by its ground area.
GROUND, SUM, MOMENT, MOMENT2, MIN, MAX, CLASSES = range(7)

_TOUCH = 1e-10
_LANES = 8  # a row of whole vectors leaves no pixels to be done one by one


@njit(error_model="numpy", fastmath={"contract"}, forceinline=True)
def _add_edge(steps: Floats, width: int, height: int, x0: float, y0: float, x1: float, y1: float) -> None:
    """Add how an edge changes the covered share from each pixel to the one below, as font rasterisers do sideways."""
    sign = -1.0
    if x0 > x1:
        x0, y0, x1, y1, sign = x1, y1, x0, y0, 1.0
    if x0 == x1:
        return
    slope = (y1 - y0) / (x1 - x0)
    for column in range(max(0, int(np.floor(x0))), min(width, int(np.ceil(x1)))):
        left, right = max(x0, column), min(x1, column + 1)
        a, b = y0 + (left - x0) * slope, y0 + (right - x0) * slope
        top, bottom, run = min(a, b), max(a, b), sign * (right - left)
        if bottom <= 0:
            steps[0, column] += run
        elif top < height:
            row = max(0, int(top))
            if top >= 0 and bottom <= row + 1:
                beyond = run * ((top + bottom) / 2 - row)
                steps[row, column] += run - beyond
                steps[row + 1, column] += beyond
                continue
            rate = run / (bottom - top)
            if top < 0:
                steps[0, column] -= rate * top
                top = 0.0
            while top < bottom and row < height:
                stop = min(bottom, row + 1)
                part = rate * (stop - top)
                beyond = part * ((top + stop) / 2 - row)
                steps[row, column] += part - beyond
                steps[row + 1, column] += beyond
                top, row = stop, row + 1


@njit("(f8[:, ::1], i8[::1], f8[:, ::1], i8[::1], i8)", cache=True)
def ground_areas(row_areas: Floats, knots: Integers, corners: Floats, starts: Integers, top: int) -> Floats:
    """What `cover` would give as `GROUND` if there were data under all of each polygon. `row_areas` start at `top`."""
    found, last = np.empty(len(knots)), row_areas.shape[1] - 1
    for polygon in range(len(found)):
        total, end = 0.0, starts[polygon + 1] - 1
        x0, y0 = 0.0, corners[end, 1]
        for n in range(starts[polygon], end + 1):
            x1, y1 = corners[n, 0] - corners[end, 0], corners[n, 1]
            low, high = min(y0, y1), max(y0, y1)
            if low < high:
                slope, beside = (x1 - x0) / (y1 - y0), 0.0
                for row in range(int(np.floor(low)), int(np.ceil(high))):
                    a, b = max(low, row), min(high, row + 1)
                    ground = row_areas[knots[polygon], min(max(row - top, 0), last)]
                    beside += (x0 + ((a - y0) + (b - y0)) / 2 * slope) * (b - a) * ground
                total += beside if y1 > y0 else -beside
            x0, y0 = x1, y1
        found[polygon] = abs(total)
    return found


@njit(
    "(f8[:, ::1], f8[:, :], i8[::1], f8[:, ::1], i8[::1], i8)",
    cache=True,
    error_model="numpy",
    fastmath={"contract", "reassoc"},
)
def cover(
    values: Floats, row_areas: Floats, knots: Integers, corners: Floats, starts: Integers, classes: int
) -> Floats:
    """Sums over each polygon, with every pixel weighed by the exact share of it that the polygon covers.

    `row_areas` has a pixel's ground area in each row, at a few columns, and `knots` says which suits each polygon.
    With `classes`, pixels hold class numbers, and the result has a column of ground area for each from `CLASSES` on.
    """
    found = np.zeros((len(starts) - 1, CLASSES + classes))
    steps, columns = np.zeros((0, 0)), values.shape[1]
    shares, lows, highs = np.zeros(columns), np.full(columns, np.inf), np.full(columns, -np.inf)
    for polygon in range(len(found)):
        first, end = starts[polygon], starts[polygon + 1]
        west, east, top, bottom, area = np.inf, -np.inf, np.inf, -np.inf, 0.0
        for n in range(first, end):
            west, east = min(west, corners[n, 0]), max(east, corners[n, 0])
            top, bottom = min(top, corners[n, 1]), max(bottom, corners[n, 1])
        column0, row0 = int(max(0.0, west)), int(max(0.0, top))
        width = int(min(np.ceil(east), columns)) - column0
        height = int(min(np.ceil(bottom), values.shape[0])) - row0
        if width <= 0 or height <= 0:
            continue
        width = min(width + -width % _LANES, columns - column0)
        if steps.shape[0] <= height or steps.shape[1] < width:
            steps = np.zeros((max(steps.shape[0], height + 1), max(steps.shape[1], width)))
        x0, y0 = corners[end - 1, 0] - column0, corners[end - 1, 1] - row0
        for n in range(first, end):
            x1, y1 = corners[n, 0] - column0, corners[n, 1] - row0
            _add_edge(steps, width, height, x0, y0, x1, y1)
            area += (x0 + x1) * (y0 - y1) / 2
            x0, y0 = x1, y1

        sign, touch = np.sign(area), _TOUCH * min(1.0, 1e3 * abs(area))
        for row in range(height):
            pixels = total = squares = 0.0
            line, ground = row0 + row, row_areas[knots[polygon], row0 + row]
            # No pixel waits for its neighbour or branches, so this loop is vectorised.
            for n in range(np.uint64(width)):
                share, value = shares[n] + sign * steps[row, n], values[line, np.uint64(column0) + n]
                shares[n], steps[row, n] = share, 0
                counts = (share > touch) & (value == value)
                lows[n] = value if counts & (value < lows[n]) else lows[n]
                highs[n] = value if counts & (value > highs[n]) else highs[n]
                share, value = (share, value) if counts else (0.0, 0.0)
                pixels += share
                total += share * value
                squares += share * value * value
            for n in range(width if classes else 0):
                if shares[n] > touch and not np.isnan(values[line, column0 + n]):
                    found[polygon, CLASSES + int(values[line, column0 + n])] += shares[n] * ground
            found[polygon, GROUND] += pixels * ground
            found[polygon, SUM] += total
            found[polygon, MOMENT] += total * ground
            found[polygon, MOMENT2] += squares * ground
        low, high = np.inf, -np.inf
        for n in range(np.uint64(width)):
            low, high = min(low, lows[n]), max(high, highs[n])
            steps[height, n], shares[n], lows[n], highs[n] = 0, 0, np.inf, -np.inf
        found[polygon, MIN], found[polygon, MAX] = low, high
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


@njit("(f8[:, ::1], f8[:, :, ::1], f8[::1])", cache=True, error_model="numpy")
def gradients(heights: Floats, forms: Floats, knots: Floats) -> Floats:
    """The steepest rise per ground metre at each pixel but the outer ones.

    A step of (x, y) pixels is √(Ex² + 2Fxy + Gy²) metres. `forms` has each row's E, F and G at the `knots`.
    """
    height, width = heights.shape[0] - 2, heights.shape[1] - 2
    found, xs, ys = np.empty((height, width)), np.empty(width), np.empty(width)
    bounds = np.minimum(np.maximum(np.ceil(knots), 0), width).astype(np.uint64)
    bounds[-1] = width
    # Only the second of these passes over a row branches, so the others are vectorised.
    for row in range(height):
        above, level, below, rises = heights[row], heights[row + 1], heights[row + 2], found[row]
        for n in range(width):
            xs[n] = (above[n + 2] - above[n] + 2 * (level[n + 2] - level[n]) + below[n + 2] - below[n]) / 8
            ys[n] = (below[n] - above[n] + 2 * (below[n + 1] - above[n + 1]) + below[n + 2] - above[n + 2]) / 8
        for n in range(width):
            if np.isnan(level[n + 1]):
                xs[n] = np.nan
            elif np.isnan(xs[n] + ys[n]):
                xs[n], ys[n] = _rise(heights, row + 1, n + 1, 0, 1), _rise(heights, row + 1, n + 1, 1, 0)
        for k in range(len(knots) - 1):
            (e0, f0, g0), (e1, f1, g1) = forms[row, k], forms[row, k + 1]
            start, scale = knots[k], 1 / (knots[k + 1] - knots[k])
            for n in range(bounds[k], bounds[k + 1]):
                x, y, t = xs[n], ys[n], (n - start) * scale
                e, f, g = e0 + t * (e1 - e0), f0 + t * (f1 - f0), g0 + t * (g1 - g0)
                rises[n] = np.sqrt((g * x * x - 2 * f * x * y + e * y * y) / (e * g - f * f))
    return found
