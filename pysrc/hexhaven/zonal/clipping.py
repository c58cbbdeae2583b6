"""The kernels that cut lines and polygons into each cell's piece.

Vertices are directions from the Earth's centre and edges are great circles, so every cut is by a plane through that
centre. Both cutters yield their pieces a chunk at a time: one polygon may cover millions of cells.
"""

from collections.abc import Iterator

import numpy as np
from numba import njit

from hexhaven.zonal.earth import ECCENTRICITY2, EQUATORIAL_RADIUS_M, MEAN_RADIUS_M, Floats, Integers
from hexhaven.zonal.lattice import AXIS_BITS, AXIS_ORIGIN
from hexhaven.zonal.wkb import HOLE, POINT, SHELL

_CHUNK = 32_768
# The steps to a hexagon's neighbours. The side towards each is where (2a + b) di + (a + 2b) dj = 1.
_STEPS = np.array([[1, 0], [-1, 0], [0, 1], [0, -1], [1, -1], [-1, 1]])
_REACH = 2 / 3
# Rounding leaves slivers of up to this width, in metres, where a polygon has a hole or only touches a cell.
_NOISE_M = 1e-7


@njit(inline="always")
def _dot(a: Floats, i: int, b: Floats, j: int) -> float:
    return a[i, 0] * b[j, 0] + a[i, 1] * b[j, 1] + a[i, 2] * b[j, 2]


@njit(inline="always")
def _key(face: int, i: int, j: int) -> int:
    return (face << AXIS_BITS | i + AXIS_ORIGIN) << AXIS_BITS | j + AXIS_ORIGIN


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
def _area_m2(ring: Floats, start: int, end: int) -> float:
    """A ring's area, positive if anticlockwise: a fan of solid angles, each times the two radii of curvature."""
    total = ax = ay = az = bx = by = bz = 0.0
    for n in range(start, end):
        scale = 1 / np.sqrt(_dot(ring, n, ring, n))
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
def _length_m(places: Floats, first: int, second: int) -> float:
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
            sizes[path] = _area_m2(places, starts[path], starts[path + 1])
        else:
            for n in range(starts[path], starts[path + 1] - 1):
                sizes[path] += _length_m(places, n, n + 1)
    return sizes


@njit(inline="always")
def _nearest_centre(u: float, v: float) -> tuple[int, int]:
    i, j, k = np.rint(u), np.rint(v), np.rint(u + v)
    off_i, off_j, off_k = abs(i - u), abs(j - v), abs(k - u - v)
    if off_i > off_j and off_i > off_k:
        i = k - j
    elif off_j > off_k:
        j = k - i
    return int(i), int(j)


@njit("(f8[:, ::1], i8[::1], f8[:, :, ::1], f8[:, :, ::1])", cache=True, error_model="numpy")
def cut_lines(
    places: Floats, starts: Integers, frames: Floats, sides: Floats
) -> Iterator[tuple[Integers, Integers, Floats]]:
    """The path, key and length of each piece. A path of one vertex is a point, and its piece has length 1."""
    paths, keys, lengths = np.empty(_CHUNK, np.int64), np.empty(_CHUNK, np.int64), np.empty(_CHUNK)
    frame, side = frames.reshape(-1, 3), sides.reshape(-1, 3)
    count = face = 0
    for path in range(len(starts) - 1):
        last = starts[path + 1] - 1
        for first in range(starts[path], max(last, starts[path] + 1)):
            second = min(first + 1, last)
            length = _length_m(places, first, second) if second > first else 1.0
            for _ in range(len(frames)):
                t, stop = 0.0, 1.0
                for plane in range(3 * face, 3 * face + 3):
                    near, far = _dot(side, plane, places, first), _dot(side, plane, places, second)
                    if near < 0:
                        t = max(t, 1.0 if far < 0 else near / (near - far))
                    elif far < 0:
                        stop = min(stop, near / (near - far))
                only_face = t == 0 and stop == 1
                if t < stop:
                    u, du = _dot(frame, 3 * face, places, first), _dot(frame, 3 * face, places, second)
                    v, dv = _dot(frame, 3 * face + 1, places, first), _dot(frame, 3 * face + 1, places, second)
                    w, dw = _dot(frame, 3 * face + 2, places, first), _dot(frame, 3 * face + 2, places, second)
                    du, dv, dw = du - u, dv - v, dw - w
                    i, j = _nearest_centre((u + t * du) / (w + t * dw), (v + t * dv) / (w + t * dw))
                    while t < stop:
                        leave, step_i, step_j = stop, 0, 0
                        for direction in range(len(_STEPS) if second > first else 0):
                            a, b = _STEPS[direction, 0], _STEPS[direction, 1]
                            offset = 1 + (2 * a + b) * i + (a + 2 * b) * j
                            rate = (2 * a + b) * du + (a + 2 * b) * dv - offset * dw
                            room = offset * w - (2 * a + b) * u - (a + 2 * b) * v
                            if rate > 0 and room < leave * rate:
                                leave, step_i, step_j = room / rate, a, b
                        if leave > t:
                            key = _key(face, i, j)
                            if count == 0 or keys[count - 1] != key or paths[count - 1] != path:
                                if count == _CHUNK:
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


@njit(error_model="numpy", forceinline=True)
def _narrow(work: Floats, start: int, end: int, frame: Floats, task: Integers) -> bool:
    """Shrink the task's ranges of i and j to the hexagons that the ring may touch, and say whether any are left."""
    for axis in range(2):
        low, high = np.inf, -np.inf
        for n in range(start, end):
            at = _dot(frame, axis, work, n) / _dot(frame, 2, work, n)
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
    shells, keys, areas = np.empty(_CHUNK, np.int64), np.empty(_CHUNK, np.int64), np.empty(_CHUNK)
    vertices, offsets = np.empty((0, 3)), np.zeros(_CHUNK + 1, np.int64)
    work = np.empty((0, 3))
    # What is left to cut: the first and last i, the first and last j, the ring's range in `work`, and what is free.
    stack = np.empty((4 * AXIS_BITS, 7), np.int64)
    noise_m2 = _NOISE_M * size * MEAN_RADIUS_M / np.sqrt(_dot(frames[0], 0, frames[0], 0))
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

                for direction in range(len(_STEPS)):
                    a, b = _STEPS[direction, 0], _STEPS[direction, 1]
                    if free + 2 * (end - start) > len(work):
                        work = _with_room(work, free + 2 * (end - start))
                    limit = size + (2 * a + b) * i + (a + 2 * b) * j
                    start, end = _clip_axial(work, start, end, free, frame, 2 * a + b, a + 2 * b, limit)
                    free = max(free, end)
                area = _area_m2(work, start, end)
                if abs(area) <= min(noise_m2, 0.01 * abs(signed_areas[shell])):
                    continue
                if count == _CHUNK:
                    yield shells.copy(), keys.copy(), areas.copy(), vertices[: offsets[count]].copy(), offsets.copy()
                    count = 0
                shells[count], keys[count], areas[count] = shell, _key(face, i, j), area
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
