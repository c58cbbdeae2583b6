"""The kernel that cuts polygons into each cell's piece.

Vertices are directions from the Earth's centre and edges are great circles, so every cut is by a plane through that
centre. Pieces come a chunk at a time: one polygon may cover millions of cells.
"""

from collections.abc import Iterator

import numpy as np
from numba import njit

from hexhaven.zonal.earth import MEAN_RADIUS_M, Floats, Integers
from hexhaven.zonal.lattice import AXIS_BITS, AXIS_ORIGIN
from hexhaven.zonal.measuring import area_m2, dot
from hexhaven.zonal.walking import CHUNK, STEPS, key_of
from hexhaven.zonal.wkb import HOLE

# A hexagon reaches 2/3 along i and j. A cut through its very corners would double them.
_REACH = 0.67
# Rounding leaves slivers of up to this width, in metres, where a polygon has a hole or only touches a cell.
_NOISE_M = 1e-7
# A hexagon's corners, and the points where a face's edge crosses it, lie at whole thirtieths of i and j.
_CORNER_PARTS = 30


@njit
def _with_room(rows: Floats, needed: int) -> Floats:
    larger = np.empty((2 * needed, 3))
    for n in range(len(rows)):
        larger[n, 0], larger[n, 1], larger[n, 2] = rows[n, 0], rows[n, 1], rows[n, 2]
    return larger


@njit(error_model="numpy", forceinline=True)
def _clip(work: Floats, start: int, end: int, free: int, a: float, b: float, c: float) -> tuple[int, int]:
    """Sutherland and Hodgman's clip of the ring `work[start:end]` to where ax + by + cz >= 0.

    Gives the result's range: the same if nothing is cut off, and otherwise from `free` on, at most twice as long.
    """
    outside = 0
    for n in range(start, end):
        outside += a * work[n, 0] + b * work[n, 1] + c * work[n, 2] < 0
    if outside == 0:
        return start, end
    if outside == end - start:
        return free, free
    out, last = free, end - 1
    before = a * work[last, 0] + b * work[last, 1] + c * work[last, 2]
    for n in range(start, end):
        now = a * work[n, 0] + b * work[n, 1] + c * work[n, 2]
        if (now < 0) != (before < 0):
            t = before / (before - now)
            for axis in range(3):
                work[out, axis] = work[last, axis] + t * (work[n, axis] - work[last, axis])
            out += 1
        if now >= 0:
            work[out, 0], work[out, 1], work[out, 2] = work[n, 0], work[n, 1], work[n, 2]
            out += 1
        last, before = n, now
    return free, out


# A twin for Python to call. With a signature of its own, `_clip` would be compiled afresh on every import, as part of
# the cached generator that calls it.
clip = njit("(f8[:, ::1], i8, i8, i8, f8, f8, f8)", cache=True, error_model="numpy")(_clip.py_func)


@njit(error_model="numpy", forceinline=True)
def _settle(work: Floats, n: int, frame: Floats) -> None:
    """If a vertex is a hexagon's corner, work it out afresh, so that its rounding owes nothing to earlier cuts."""
    scale = _CORNER_PARTS / dot(frame, 2, work, n)
    u, v = dot(frame, 0, work, n) * scale, dot(frame, 1, work, n) * scale
    if abs(u - np.rint(u)) + abs(v - np.rint(v)) < 1e-5:
        i, j = np.rint(u) / _CORNER_PARTS, np.rint(v) / _CORNER_PARTS
        ax, ay, az = frame[0, 0] - i * frame[2, 0], frame[0, 1] - i * frame[2, 1], frame[0, 2] - i * frame[2, 2]
        bx, by, bz = frame[1, 0] - j * frame[2, 0], frame[1, 1] - j * frame[2, 1], frame[1, 2] - j * frame[2, 2]
        x, y, z = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
        scale = 1 / np.sqrt(x * x + y * y + z * z)
        work[n, 0], work[n, 1], work[n, 2] = x * scale, y * scale, z * scale


@njit(error_model="numpy", forceinline=True)
def _narrow(work: Floats, start: int, end: int, frame: Floats, task: Integers) -> bool:
    """Shrink the task's ranges of i and j to the hexagons that the ring may touch, and say whether any are left."""
    for axis in range(2):
        low, high = np.inf, -np.inf
        for n in range(start, end):
            at = dot(frame, axis, work, n) / dot(frame, 2, work, n)
            low, high = min(low, at), max(high, at)
        task[2 * axis] = max(task[2 * axis], int(np.ceil(low - _REACH)))
        task[2 * axis + 1] = min(task[2 * axis + 1], int(np.floor(high + _REACH)))
    return task[0] <= task[1] and task[2] <= task[3]


@njit(inline="always")
def _clip_axial(
    work: Floats, start: int, end: int, free: int, frame: Floats, a: int, b: int, limit: float
) -> tuple[int, int]:
    """Clip to where ai + bj <= limit."""
    x = limit * frame[2, 0] - a * frame[0, 0] - b * frame[1, 0]
    y = limit * frame[2, 1] - a * frame[0, 1] - b * frame[1, 1]
    z = limit * frame[2, 2] - a * frame[0, 2] - b * frame[1, 2]
    return _clip(work, start, end, free, x, y, z)


@njit("(f8[:, ::1], i8[::1], i8[::1], f8[::1], f8[:, :, ::1], f8[:, :, ::1], f8, b1)", cache=True, error_model="numpy")
def cut_polygons(
    places: Floats,
    starts: Integers,
    kinds: Integers,
    signed_areas: Floats,
    frames: Floats,
    sides: Floats,
    size: float,
    outlines: bool,
) -> Iterator[tuple[Integers, Integers, Floats, Floats, Integers]]:
    """The shell, key and area of each piece; and if `outlines`, their vertices and where each piece's start.

    `sides` bounds each face with any number of planes. Hexagons are shrunk to `size` about their centres.
    A polygon is halved again and again, so the work grows as its vertices times the logarithm of its cells.
    """
    shells, keys, areas = np.empty(CHUNK, np.int64), np.empty(CHUNK, np.int64), np.empty(CHUNK)
    vertices, offsets = np.empty((0, 3)), np.zeros(CHUNK + 1, np.int64)
    work = np.empty((0, 3))
    # What is left to cut: the first and last i, the first and last j, the ring's range in `work`, and what is free.
    stack = np.empty((4 * AXIS_BITS, 7), np.int64)
    noise_m2 = _NOISE_M * size * MEAN_RADIUS_M / np.sqrt(dot(frames[0], 0, frames[0], 0))
    count = face = whole = shell = 0
    for ring in range(len(kinds)):
        # A polygon becomes one ring: anticlockwise round the shell, then out to each hole, round it, and back.
        if kinds[ring] != HOLE:
            shell, whole = ring, 0
        first, last = starts[ring], starts[ring + 1] - 1
        if whole + last - first + 2 > len(work):
            work = _with_room(work, whole + last - first + 2)
        forwards = (signed_areas[ring] > 0) != (kinds[ring] == HOLE)
        for n in range(last - first + 1):
            for axis in range(3):
                work[whole + n, axis] = places[first + n if forwards else last - n, axis]
        whole += last - first + 1
        if kinds[ring] == HOLE:
            work[whole, 0], work[whole, 1], work[whole, 2] = work[0, 0], work[0, 1], work[0, 2]
            whole += 1
        if ring + 1 < len(kinds) and kinds[ring + 1] == HOLE:
            continue

        for _ in range(len(frames)):
            frame, start, end, free = frames[face], 0, whole, whole
            for plane in sides[face]:
                if free + 2 * (end - start) > len(work):
                    work = _with_room(work, free + 2 * (end - start))
                start, end = _clip(work, start, end, free, plane[0], plane[1], plane[2])
                free = max(free, end)
            only_face = start == 0
            stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = -AXIS_ORIGIN, AXIS_ORIGIN, -AXIS_ORIGIN, AXIS_ORIGIN
            stack[0, 4], stack[0, 5], stack[0, 6] = start, end, free
            depth = 1
            while depth:
                depth -= 1
                task = stack[depth]
                start, end, free = task[4], task[5], task[6]
                if end - start < 3 or not _narrow(work, start, end, frame, task):
                    continue
                i, j = task[0], task[2]
                if task[1] > i or task[3] > j:
                    if free + 4 * (end - start) > len(work):
                        work = _with_room(work, free + 4 * (end - start))
                    axis = int(task[3] - j > task[1] - i)
                    middle = (task[2 * axis] + task[2 * axis + 1]) >> 1
                    other = stack[depth + 1]
                    other[0], other[1], other[2], other[3] = task[0], task[1], task[2], task[3]
                    task[2 * axis + 1], other[2 * axis] = middle, middle + 1
                    task[4], task[5] = _clip_axial(work, start, end, free, frame, 1 - axis, axis, middle + _REACH)
                    task[6] = free = max(free, task[5])
                    limit = _REACH - middle - 1
                    other[4], other[5] = _clip_axial(work, start, end, free, frame, axis - 1, -axis, limit)
                    other[6] = max(free, other[5])
                    depth += 2
                    continue

                for direction in range(len(STEPS)):
                    a, b = STEPS[direction, 0], STEPS[direction, 1]
                    if free + 2 * (end - start) > len(work):
                        work = _with_room(work, free + 2 * (end - start))
                    limit = size + (2 * a + b) * i + (a + 2 * b) * j
                    start, end = _clip_axial(work, start, end, free, frame, 2 * a + b, a + 2 * b, limit)
                    free = max(free, end)
                for n in range(start, end if outlines else start):
                    _settle(work, n, frame)
                area = area_m2(work, start, end)
                if abs(area) <= min(noise_m2, 0.01 * abs(signed_areas[shell])):
                    continue
                if count == CHUNK:
                    yield shells.copy(), keys.copy(), areas.copy(), vertices[: offsets[count]].copy(), offsets.copy()
                    count = 0
                shells[count], keys[count], areas[count] = shell, key_of(face, i, j), area
                offsets[count + 1] = offsets[count] + (end - start if outlines else 0)
                if offsets[count + 1] > len(vertices):
                    vertices = _with_room(vertices, offsets[count + 1])
                for n in range(offsets[count + 1] - offsets[count]):
                    for axis in range(3):
                        vertices[offsets[count] + n, axis] = work[start + n, axis]
                count += 1
            if only_face:
                break
            face = (face + 1) % len(frames)
    yield shells[:count], keys[:count], areas[:count], vertices[: offsets[count]], offsets[: count + 1]
