"""The kernels that find each point's cell, and follow lines from cell to cell."""

from collections.abc import Iterator

import numpy as np
from numba import njit

from hexhaven.zonal.earth import Floats, Integers
from hexhaven.zonal.lattice import AXIS_BITS, AXIS_ORIGIN
from hexhaven.zonal.measuring import dot, length_m

CHUNK = 32_768
# The steps to a hexagon's neighbours. The side towards each is where (2a + b) di + (a + 2b) dj = 1.
STEPS = np.array([[1, 0], [-1, 0], [0, 1], [0, -1], [1, -1], [-1, 1]])


@njit(inline="always")
def key_of(face: int, i: int, j: int) -> int:
    return (face << AXIS_BITS | i + AXIS_ORIGIN) << AXIS_BITS | j + AXIS_ORIGIN


@njit(inline="always")
def _nearest_centre(u: float, v: float) -> tuple[int, int]:
    i, j, k = np.rint(u), np.rint(v), np.rint(u + v)
    off_i, off_j, off_k = abs(i - u), abs(j - v), abs(k - u - v)
    if off_i > off_j and off_i > off_k:
        i = k - j
    elif off_j > off_k:
        j = k - i
    return int(i), int(j)


@njit("(f8[:, ::1], f8[:, :, ::1], f8[:, :, ::1])", cache=True, error_model="numpy")
def locate(places: Floats, frames: Floats, sides: Floats) -> Integers:
    """Each place's key."""
    frame, side = frames.reshape(-1, 3), sides.reshape(-1, 3)
    keys, row = np.empty(len(places), np.int64), 0
    for n in range(len(places)):
        if min(dot(side, row, places, n), dot(side, row + 1, places, n), dot(side, row + 2, places, n)) < 0:
            # A frame's third row is its face's centre.
            for other in range(0, len(frame), 3):
                if dot(frame, other + 2, places, n) > dot(frame, row + 2, places, n):
                    row = other
        depth = dot(frame, row + 2, places, n)
        i, j = _nearest_centre(dot(frame, row, places, n) / depth, dot(frame, row + 1, places, n) / depth)
        keys[n] = key_of(row // 3, i, j)
    return keys


@njit("(f8[:, ::1], i8[::1], f8[:, :, ::1], f8[:, :, ::1])", cache=True, error_model="numpy")
def cut_lines(
    places: Floats, starts: Integers, frames: Floats, sides: Floats
) -> Iterator[tuple[Integers, Integers, Floats]]:
    """The path, key and length of each piece, a chunk at a time."""
    paths, keys, lengths = np.empty(CHUNK, np.int64), np.empty(CHUNK, np.int64), np.empty(CHUNK)
    frame, side = frames.reshape(-1, 3), sides.reshape(-1, 3)
    count = face = 0
    for path in range(len(starts) - 1):
        for first in range(starts[path], starts[path + 1] - 1):
            second = first + 1
            length = length_m(places, first, second)
            for _ in range(len(frames)):
                t, stop = 0.0, 1.0
                for plane in range(3 * face, 3 * face + 3):
                    near, far = dot(side, plane, places, first), dot(side, plane, places, second)
                    if near < 0:
                        t = max(t, 1.0 if far < 0 else near / (near - far))
                    elif far < 0:
                        stop = min(stop, near / (near - far))
                only_face = t == 0 and stop == 1
                if t < stop:
                    u, du = dot(frame, 3 * face, places, first), dot(frame, 3 * face, places, second)
                    v, dv = dot(frame, 3 * face + 1, places, first), dot(frame, 3 * face + 1, places, second)
                    w, dw = dot(frame, 3 * face + 2, places, first), dot(frame, 3 * face + 2, places, second)
                    du, dv, dw = du - u, dv - v, dw - w
                    i, j = _nearest_centre((u + t * du) / (w + t * dw), (v + t * dv) / (w + t * dw))
                    while t < stop:
                        leave, step_i, step_j = stop, 0, 0
                        for direction in range(len(STEPS)):
                            a, b = STEPS[direction, 0], STEPS[direction, 1]
                            offset = 1 + (2 * a + b) * i + (a + 2 * b) * j
                            rate = (2 * a + b) * du + (a + 2 * b) * dv - offset * dw
                            room = offset * w - (2 * a + b) * u - (a + 2 * b) * v
                            if rate > 0 and room < leave * rate:
                                leave, step_i, step_j = room / rate, a, b
                        if leave > t:
                            key = key_of(face, i, j)
                            if count == 0 or keys[count - 1] != key or paths[count - 1] != path:
                                if count == CHUNK:
                                    yield paths.copy(), keys.copy(), lengths.copy()
                                    count = 0
                                paths[count], keys[count], lengths[count] = path, key, 0
                                count += 1
                            lengths[count - 1] += length * (leave - t)
                            t = leave
                        i, j = i + step_i, j + step_j
                if only_face:
                    break
                face = (face + 1) % len(frames)
    yield paths[:count].copy(), keys[:count].copy(), lengths[:count].copy()
