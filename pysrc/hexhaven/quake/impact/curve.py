"""The share hit as a lognormal curve of intensity, Φ(ln(MMI / θ) / β), and the packaged θ of each country."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, xlogy

from hexhaven.quake.impact.region import DENSITY, Factors, Floats, Prior, Region

# The median of PAGER's fatality curves. Left free, a fit to event totals flattens it, which ranks districts badly.
BETA = 0.2
PACKAGED = "default_curve.json"


@dataclass(frozen=True)
class Curve:
    theta: float
    beta: float
    level_sd: float

    @property
    def features(self) -> list[str]:
        return ["mmi", DENSITY]

    def probit(self, mmi: Floats) -> Floats:
        return np.log(mmi / self.theta) / self.beta

    def density(self, factors: Factors) -> Floats:
        return factors[DENSITY] * ndtr(self.probit(factors["mmi"]))

    def prior(self, region: Region) -> Prior:
        probit = self.probit(region.factors["mmi"])
        return Prior(probit, region.sums(region.population * ndtr(probit)), self.level_sd)


class PastEvent(NamedTuple):
    """An earthquake of the catalogue, with the ln θ at which the curve gives its reported total."""

    date: str
    country: str
    longitude: float
    latitude: float
    magnitude: float
    log_theta: float


@dataclass(frozen=True)
class Catalogue:
    """ln θ is normal around its country's mean, and countries' means are normal around the world's."""

    events: Sequence[PastEvent]
    country_sd: float
    event_sd: float

    def curve(self, country: str | None) -> Curve:
        codes, member, sizes = np.unique([e.country for e in self.events], return_inverse=True, return_counts=True)
        means = np.bincount(member, [event.log_theta for event in self.events]) / sizes
        precision = 1 / (self.country_sd**2 + self.event_sd**2 / sizes)
        world = precision @ means / precision.sum()
        own = codes == (country or "").upper()
        trust = self.country_sd**2 * precision[own].sum()
        variance = self.event_sd**2 + (1 - trust) * self.country_sd**2 + (1 - trust) ** 2 / precision.sum()
        return Curve(math.exp(world + trust * (means[own] - world).sum()), BETA, math.sqrt(variance) / BETA)

    def count(self, country: str | None) -> int:
        return sum(event.country == (country or "").upper() for event in self.events)

    def without(self, longitude: float, latitude: float, magnitude: float) -> "Catalogue":
        """Leave out whatever could be this earthquake, so that it can be scored."""
        others = [
            event
            for event in self.events
            if math.hypot((event.longitude - longitude + 180) % 360 - 180, event.latitude - latitude) > 1
            or abs(event.magnitude - magnitude) > 0.5
        ]
        return Catalogue(others, self.country_sd, self.event_sd)


@cache
def packaged() -> Catalogue:
    stored = json.loads(resources.files(__package__).joinpath(PACKAGED).read_text())
    return Catalogue([PastEvent(*event) for event in stored["events"]], stored["country_sd"], stored["event_sd"])


@cache
def default(country: str | None) -> Curve:
    return packaged().curve(country)


def new_event_sd() -> float:
    """How far the level of one earthquake strays from that of others in its country, in probits."""
    return packaged().event_sd / BETA


def fit(region: Region, counts: Floats) -> Curve:
    """The θ and β that best give the districts' counts, by Poisson deviance. NaN is no report."""
    from scipy.optimize import minimize

    reported = ~np.isnan(counts) & (region.people > 0)
    # People by district and fiftieth of an intensity step, so that a step of the fit does not visit every cell.
    levels, level = np.unique(np.round(region.factors["mmi"] * 50) / 50, return_inverse=True)
    table = np.bincount(region.district * len(levels) + level, region.population, region.districts * len(levels))
    exposure, wanted = table.reshape(region.districts, -1)[reported], np.minimum(counts, region.people)[reported]

    def deviance(logs: Floats) -> float:
        estimate = exposure @ ndtr((np.log(levels) - logs[0]) / math.exp(logs[1])) + 1e-9
        return float((estimate - xlogy(wanted, estimate)).sum() / (wanted.sum() + 1))

    best = minimize(deviance, np.log([9, BETA]), method="Nelder-Mead", bounds=np.log([(1, 1e3), (0.05, 1)]))
    return Curve(math.exp(best.x[0]), math.exp(best.x[1]), new_event_sd())
