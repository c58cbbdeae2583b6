"""The two parts of a VGAE's training step that are sparse."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Single = NDArray[np.float32]
Index = NDArray[np.uint32]  # Numba checks a signed one for counting from the end


@njit("(u4[::1], u4[::1], f4[::1], f4[:, ::1], f4[:, ::1])", cache=True, nogil=True, fastmath={"contract"})
def propagate(starts: Index, columns: Index, weights: Single, dense: Single, out: Single) -> None:
    """A CSR matrix times a dense one."""
    for row in range(len(dense)):
        first, end = starts[row], starts[row + 1]
        # Most rows are a hexagon and its six neighbours, which one pass adds up in half the time.
        if end - first == 7:
            a, b, c, d, e, f, g = columns[first:end]
            p, q, r, s, t, u, v = weights[first:end]
            for k in range(dense.shape[1]):
                part = np.float32(0) + p * dense[a, k] + q * dense[b, k] + r * dense[c, k] + s * dense[d, k]
                out[row, k] = part + t * dense[e, k] + u * dense[f, k] + v * dense[g, k]
            continue
        out[row] = 0
        for entry in range(first, end):
            weight, source = weights[entry], columns[entry]
            for k in range(dense.shape[1]):
                out[row, k] += weight * dense[source, k]


@njit("f4[::1](f4[:, ::1], u4[:, ::1])", cache=True, nogil=True, fastmath=True)
def inner_products(z: Single, pairs: Index) -> Single:
    """The decoder's logit for each pair of cells."""
    out = np.empty(len(pairs), np.float32)
    for pair in range(len(pairs)):
        one, other = z[pairs[pair, 0]], z[pairs[pair, 1]]
        total = np.float32(0)
        for k in range(len(one)):
            total += one[k] * other[k]
        out[pair] = total
    return out


@njit("(f4[:, ::1], u4[:, ::1], f4[::1], f4[:, ::1])", cache=True, nogil=True, fastmath=True)
def inner_products_backward(z: Single, pairs: Index, gradient: Single, out: Single) -> None:
    """Adds to `out`."""
    for pair in range(len(pairs)):
        i, j, weight = pairs[pair, 0], pairs[pair, 1], gradient[pair]
        for k in range(z.shape[1]):
            out[i, k] += weight * z[j, k]
        for k in range(z.shape[1]):
            out[j, k] += weight * z[i, k]
