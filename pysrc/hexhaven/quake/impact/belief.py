"""The districts' errors, conditioned on what reports tell of some of them."""

import numpy as np
from scipy.linalg import cholesky, solve, solve_triangular
from scipy.special import log_ndtr

from hexhaven.model import Progress
from hexhaven.quake.impact.errors import Errors
from hexhaven.quake.impact.region import Floats, Indices

_DRAWS = 2000
_BATCH = 1000
_SWEEPS = 30
_SETTLED = 1e-3


class Belief:
    """The errors, given that some are known exactly and some lie above (`sides` 1) or below (-1) their `residual`."""

    def __init__(
        self, errors: Errors, exact: Indices, bounded: Indices, sides: Floats, residual: Floats, progress: Progress
    ) -> None:
        self._errors, self._progress, self._seen = errors, progress, np.r_[exact, bounded]
        joint, n = errors.covariance(self._seen, self._seen), len(exact)
        gain = solve(joint[:n, :n], joint[:n, n:], assume_a="pos").T
        mean, covariance = gain @ residual[exact], joint[n:, n:] - gain @ joint[:n, n:]
        value, noise, cavity, cavity_sd = _stand_ins(covariance, residual[bounded] - mean, sides, progress)
        self._bounded, self._cavity = (
            bounded,
            (mean + cavity, cavity_sd, (residual[bounded] - mean - cavity) / cavity_sd),
        )
        self._root = cholesky(joint + np.diag(np.r_[np.zeros(n), noise]), lower=True)
        self._white = solve_triangular(self._root, np.r_[residual[exact], mean + value], lower=True)

    def _explained(self, rows: Indices) -> Floats:
        return solve_triangular(self._root, self._errors.covariance(self._seen, rows), lower=True)

    def marginals(self, rows: Indices) -> Floats:
        """By district, for these: its error's mean and deviation, and the deviations up at which a bound cuts it."""
        found = np.zeros((3, len(self._errors.lever)))
        found[2] = -np.inf
        for start in range(0, len(rows), _BATCH):
            self._progress("updating districts", start, len(rows))
            some = rows[start : start + _BATCH]
            explained = self._explained(some)
            found[0, some] = self._white @ explained
            found[1, some] = np.sqrt(np.maximum(self._errors.variance(some) - (explained**2).sum(axis=0), 0))
        found[:, self._bounded] = self._cavity
        return found

    def draws(self, rows: Indices) -> Floats:
        explained = self._explained(rows)
        self._progress("drawing totals", 0, 1)
        root = cholesky(self._errors.covariance(rows, rows) - explained.T @ explained + 1e-9 * np.eye(len(rows)))
        noise = np.random.default_rng(0).standard_normal((_DRAWS // 2, len(rows))) @ root
        return self._white @ explained + np.r_[noise, -noise]


def _stand_ins(covariance: Floats, bounds: Floats, sides: Floats, progress: Progress) -> tuple[Floats, ...]:
    """Noisy observations that act as bounds do on a centred normal, by expectation propagation (Minka 2001).

    Gives their values and variances, then each variable's mean and deviation given all the bounds but its own.
    """
    precision, pull = np.full(len(bounds), 1e-8), np.zeros(len(bounds))
    cavity = np.full(len(bounds), np.inf)
    for sweep in range(_SWEEPS):
        progress("weighing lower bounds", sweep, _SWEEPS)
        root = np.sqrt(precision)
        lower = cholesky(np.eye(len(bounds)) + root[:, None] * covariance * root, lower=True)
        explained = solve_triangular(lower, root[:, None] * covariance, lower=True)
        variance = covariance.diagonal() - (explained**2).sum(axis=0)
        mean = covariance @ pull - explained.T @ (explained @ pull)
        cavity_variance = 1 / (1 / variance - precision)
        before = cavity
        cavity, sd = cavity_variance * (mean / variance - pull), np.sqrt(cavity_variance)
        if np.abs(cavity - before).max(initial=0) < _SETTLED:
            break
        inside = sides * (cavity - bounds) / sd
        hazard = np.exp(-(inside**2) / 2 - np.log(2 * np.pi) / 2 - log_ndtr(inside))
        cut_variance = cavity_variance * np.clip(1 - hazard * (hazard + inside), 1e-4, 1)
        # Half steps, because every bound moves at once.
        precision = (precision + np.maximum(1 / cut_variance - 1 / cavity_variance, 1e-8)) / 2
        pull = (pull + (cavity + sides * sd * hazard) / cut_variance - cavity / cavity_variance) / 2
    return pull / precision, 1 / precision, cavity, sd
