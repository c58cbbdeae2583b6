"""How a model's errors hang together between districts: a Gaussian process on the probit of the share hit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from hexhaven.model import Progress
from hexhaven.quake.impact.region import Floats, Indices


class Spreads(NamedTuple):
    """Standard deviations in probits, and the distance over which neighbours' errors are alike."""

    slope: float = 0.25  # for each probit that the model puts a district from the typical one
    nearby: float = 0.45
    alike: float = 0.25
    own: float = 0.5
    reach_km: float = 40.0


# Before any report, the logarithm of each spread is normal around its default.
_DOUBT = 0.6
_MOST_FITTED = 300


@dataclass(frozen=True)
class Errors:
    """Districts err together in their level and slope, when near each other, and when alike; and each on its own."""

    level_sd: float
    lever: Floats  # each district's modelled probit, less the typical one
    position_km: Floats
    traits: Floats
    spreads: Spreads
    unseen: Floats  # a further variance, where the model has not been fitted to a district's report

    def covariance(self, rows: Indices, columns: Indices) -> Floats:
        terms = self._terms(rows, columns)
        return self._combined(self.spreads, terms) + terms[-1] * self.unseen[columns]

    def variance(self, rows: Indices) -> Floats:
        return self._combined(self.spreads, (self.lever[rows] ** 2, 0.0, 1.0, 1.0)) + self.unseen[rows]

    def _terms(self, rows: Indices, columns: Indices) -> tuple[Floats, ...]:
        return (
            np.outer(self.lever[rows], self.lever[columns]),
            cdist(self.position_km[rows], self.position_km[columns]),
            np.exp(-cdist(self.traits[rows], self.traits[columns], "sqeuclidean") / 2),
            (rows[:, None] == columns).astype(float),
        )

    def _combined(self, spreads: Spreads, terms: tuple[Floats | float, ...]) -> Floats:
        levers, distance_km, likeness, same = terms
        return np.asarray(
            self.level_sd**2
            + spreads.slope**2 * levers
            + spreads.nearby**2 * np.exp(-distance_km / spreads.reach_km)
            + spreads.alike**2 * likeness
            + spreads.own**2 * same
        )

    def likeliest(self, rows: Indices, residuals: Floats, progress: Progress) -> Spreads:
        """The spreads that best explain these districts' errors. A few reports leave them near their defaults."""
        from scipy.optimize import minimize

        some = np.random.default_rng(0).permutation(len(rows))[:_MOST_FITTED]
        terms, residuals, start = self._terms(rows[some], rows[some]), residuals[some], np.log(self.spreads)

        def cost(logs: Floats) -> float:
            progress("weighing reports", 0, 1)
            factor = cho_factor(self._combined(Spreads(*np.exp(logs)), terms), check_finite=False)
            misfit = residuals @ cho_solve(factor, residuals, check_finite=False)
            return float((misfit + np.sum(((logs - start) / _DOUBT) ** 2)) / 2 + np.log(factor[0].diagonal()).sum())

        best = minimize(cost, start, method="L-BFGS-B", bounds=np.c_[start - 3, start + 3], options={"ftol": 1e-5})
        return Spreads(*np.exp(best.x))
