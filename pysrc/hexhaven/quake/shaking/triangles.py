"""Linear interpolation between scattered points on a plane."""

from functools import cached_property

import numpy as np
from scipy.spatial import Delaunay, QhullError

from hexhaven.quake.shaking.origin import Floats

_FLAT = 1000 * np.finfo(float).eps  # a triangle's area over the square of its longest side, at which it is a line


class _Mesh(Delaunay):
    @cached_property
    def longest(self) -> Floats:
        corners = self.points[self.simplices]
        return np.asarray(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(1))

    @cached_property
    def transform(self) -> Floats:
        """As SciPy's, whose calls to LAPACK for each triangle take longer than all the rest."""
        corners = self.points[self.simplices]
        (x0, x1), (y0, y1) = (corners[:, :2] - corners[:, 2:]).T
        determinant = x0 * y1 - x1 * y0
        determinant[np.abs(determinant) < _FLAT * self.longest**2] = np.nan
        inverse = (np.array([[y1, -y0], [-x1, x0]]) / determinant).T
        return np.ascontiguousarray(np.concatenate([inverse, corners[:, 2:]], axis=1))


class Surface:
    """A plane over each Delaunay triangle with no side longer than `widest`, and NaN elsewhere."""

    def __init__(self, x: Floats, y: Floats, values: Floats, widest: float) -> None:
        self._range = values.min(), values.max()
        self._mesh: _Mesh | None = None
        try:
            mesh = _Mesh(np.stack([x, y], 1))
        except QhullError:  # fewer than three points, or all in a line
            return
        self._mesh, heights = mesh, values[mesh.simplices]
        slopes = np.einsum("ni,nij->jn", heights[:, :2] - heights[:, 2:], mesh.transform[:, :2])
        planes = np.array([heights[:, 2] - (slopes * mesh.transform[:, 2].T).sum(0), *slopes])
        planes[:, mesh.longest > widest] = np.nan
        # The last plane is for places outside every triangle.
        self._planes = np.pad(planes, [(0, 0), (0, 1)], constant_values=np.nan)

    def at(self, x: Floats, y: Floats) -> Floats:
        if self._mesh is None:
            return np.full(len(x), np.nan)
        level, by_x, by_y = self._planes.take(self._mesh.find_simplex(np.stack([x, y], 1)), axis=1)
        return np.asarray(np.clip(level + by_x * x + by_y * y, *self._range))
