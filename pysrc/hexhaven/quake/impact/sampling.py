"""The paper's sample points: at random, or crowded where the two most telling factors point to harm."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from hexhaven.quake.impact.region import DENSITY, GDP, SEISMIC, Factors, Floats, Indices, Region
from hexhaven.quake.impact.scores import spearman

Sampling = Literal["random", "optimised"]
SAMPLINGS: tuple[Sampling, ...] = ("random", "optimised")
POINTS = 1000
CLASSES = 5
TRAINING_SHARE = 0.7


class Correlation(NamedTuple):
    factor: str
    kind: str
    coefficient: float
    p_value: float
    points: int


class Interval(NamedTuple):
    factor: str
    number: int
    low: float
    high: float
    points: int
    mean_density: float


class Stratum(NamedTuple):
    factor: str
    number: int
    low: float
    high: float
    mean: float
    points: int


def county_factors(region: Region) -> Factors:
    """The region's factors as the paper has them: with one population density, and one GDP, for a whole district."""
    factors = region.factors | {DENSITY: (region.people / np.maximum(region.area, 1e-12))[region.district]}
    if GDP in factors:
        factors[GDP] = region.summary.means[GDP][region.district]
    return factors


def jenks(values: Floats, classes: int) -> Floats:
    """The upper ends of the classes that leave the least variance within them (Fisher's exact method)."""
    distinct, repeats = np.unique(values, return_counts=True)
    n, total, square = (np.r_[0, np.cumsum(repeats * (distinct - distinct.mean()) ** power)] for power in range(3))
    size = n - n[:, None]
    cost = np.where(size > 0, square - square[:, None] - (total - total[:, None]) ** 2 / np.maximum(size, 1), np.inf)
    best, starts = cost[0], []
    for _ in range(min(classes, len(distinct)) - 1):
        options = best[:, None] + cost
        starts.append(options.argmin(axis=0))
        best = options.min(axis=0)
    ends = [len(distinct)]
    for start in reversed(starts):
        ends.insert(0, start[ends[0]])
    return distinct[np.array(ends) - 1]


def allot(points: int, coefficients: list[float], means: list[Floats]) -> list[Indices]:
    """Points for each class of each factor: by |coefficient|, then by class mean, reversed for a negative one."""
    shares = []
    for coefficient, mean in zip(coefficients, means, strict=True):
        # The paper's factors are all positive. Another is counted from a little under its lowest class.
        sizes = mean if mean[0] > 0 else mean - mean[0] + (np.ptp(mean) or 1) / 10
        shares.append((abs(coefficient) + 1e-9) * (sizes if coefficient >= 0 else sizes[::-1]) / sizes.sum())
    exact = points * np.concatenate(shares) / sum(map(np.sum, shares))
    whole = np.floor(exact).astype(np.intp)
    whole[np.argsort(whole - exact, kind="stable")[: points - whole.sum()]] += 1
    return np.split(whole, np.cumsum([len(mean) for mean in means])[:-1])


@dataclass(frozen=True)
class Survey:
    """The reported districts as a surface to put points on. A point is the part that it falls in."""

    factors: Factors
    density: Floats  # the district's count over its area
    area_km2: Floats  # 0 where there is no report
    seed: int
    points: int = POINTS

    @classmethod
    def of(cls, region: Region, counts: Floats, seed: int, points: int = POINTS) -> "Survey":
        reported = ~np.isnan(counts)
        factors = county_factors(region)
        names = [name for name in region.known_factors(reported) if not name.startswith("mmi")]
        density = (counts / np.maximum(region.area, 1e-12))[region.district]
        return cls({name: factors[name] for name in names}, density, region.area_km2 * ~np.isnan(density), seed, points)

    def _drawn(self, area: Floats, points: int, stream: int) -> Indices:
        return np.random.default_rng([self.seed, stream]).choice(len(area), points, p=area / area.sum())

    def _known(self, name: str) -> tuple[Floats, Floats]:
        """A factor and the density, at the random points that have both."""
        parts = self._drawn(self.area_km2, self.points, 0)
        parts = parts[~np.isnan(self.factors[name][parts])]
        return self.factors[name][parts], self.density[parts]

    def correlations(self) -> list[Correlation]:
        found = []
        for name in self.factors:
            values, density = self._known(name)
            kind = "seismic" if name in SEISMIC else "environmental"
            found.append(Correlation(name, kind, *spearman(values, density), len(values)))
        return found

    def histograms(self, intervals: int) -> list[Interval]:
        found = []
        for name in self.factors:
            values, density = self._known(name)
            points, edges = np.histogram(values, intervals)
            means = np.histogram(values, edges, weights=density)[0] / np.where(points, points, np.nan)
            found += [Interval(name, i + 1, edges[i], edges[i + 1], points[i], means[i]) for i in range(intervals)]
        return found

    def strata(self) -> list[tuple[Stratum, Floats]]:
        """The classes of the strongest environmental and seismic factors, if any, each with its area by part."""
        varied = [found for found in self.correlations() if not np.isnan(found.coefficient)]
        strongest = [
            max((found for found in varied if found.kind == kind), key=lambda found: abs(found.coefficient))
            for kind in sorted({found.kind for found in varied})
        ]
        if not strongest:
            return []
        areas, means = [], []
        for chosen in strongest:
            values = self.factors[chosen.factor]
            ends = jenks(self._known(chosen.factor)[0][:POINTS], CLASSES)
            member = np.where(np.isnan(values), -1, np.searchsorted(ends[:-1], values))
            areas.append([self.area_km2 * (member == number) for number in range(len(ends))])
            means.append(np.array([area @ np.nan_to_num(values) / area.sum() for area in areas[-1]]))
        allotted = allot(self.points, [chosen.coefficient for chosen in strongest], means)
        found = []
        for chosen, its_areas, its_means, its_points in zip(strongest, areas, means, allotted, strict=True):
            for i, area in enumerate(its_areas):
                values = self.factors[chosen.factor][area > 0]
                found.append(
                    (Stratum(chosen.factor, i + 1, values.min(), values.max(), its_means[i], its_points[i]), area)
                )
        return found

    def sample(self, sampling: Sampling) -> Indices:
        """The points in random order. The first 70% are for training, and the rest for testing."""
        return self._optimised if sampling == "optimised" else self._drawn(self.area_km2, self.points, 0)

    @cached_property
    def _optimised(self) -> Indices:
        if not (strata := self.strata()):
            return self.sample("random")
        drawn = [self._drawn(area, stratum.points, stream) for stream, (stratum, area) in enumerate(strata, 1)]
        return np.random.default_rng(self.seed).permutation(np.concatenate(drawn))
