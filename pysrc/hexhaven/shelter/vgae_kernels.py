"""The two parts of a VGAE's training step that are sparse."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Single = NDArray[np.float32]
Index = NDArray[np.int32]


@njit("f4[:, ::1](i4[::1], i4[::1], f4[::1], f4[:, ::1])", cache=True, nogil=True, fastmath=True)
def propagate(starts: Index, columns: Index, weights: Single, dense: Single) -> Single:
    """A CSR matrix times a dense one."""
    out = np.zeros_like(dense)
    for row in range(len(dense)):
        target = out[row]
        for entry in range(starts[row], starts[row + 1]):
            weight, source = weights[entry], dense[columns[entry]]
            for k in range(len(target)):
                target[k] += weight * source[k]
    return out


@njit("f4[::1](f4[:, ::1], i4[:, ::1])", cache=True, nogil=True, fastmath=True)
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


@njit("f4[:, ::1](f4[:, ::1], i4[:, ::1], f4[::1])", cache=True, nogil=True, fastmath=True)
def inner_products_backward(z: Single, pairs: Index, gradient: Single) -> Single:
    out = np.zeros_like(z)
    for pair in range(len(pairs)):
        i, j, weight = pairs[pair, 0], pairs[pair, 1], gradient[pair]
        for k in range(z.shape[1]):
            out[i, k] += weight * z[j, k]
        for k in range(z.shape[1]):
            out[j, k] += weight * z[i, k]
    return out
