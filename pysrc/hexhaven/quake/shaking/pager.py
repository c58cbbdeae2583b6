"""People at each intensity, and the empirical fatality model of the USGS's PAGER (Jaiswal and Wald 2010)."""

import csv
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from hexhaven.errors import InvalidArgument
from hexhaven.quake.shaking.origin import Floats

INTENSITIES = 10
TABLE = Path(__file__).with_name("pager_fatality_curves.csv")
_ALERTS = {"red": 1000, "orange": 100, "yellow": 1, "green": 0}
_Z_80 = NormalDist().inv_cdf(0.9)


@dataclass(frozen=True)
class Curve:
    theta: float
    beta: float
    ln_sd: float  # of recorded deaths about the estimate

    def rate(self, mmi: float) -> float:
        return math.erfc(-math.log(mmi / self.theta) / self.beta / math.sqrt(2)) / 2

    def deaths(self, people: ArrayLike) -> float:
        """From the people at MMI 1 to 10. PAGER counts none below 5, and treats 10 as 9."""
        return float(np.dot(people, [self.rate(min(mmi, 9)) * (mmi >= 5) for mmi in range(1, INTENSITIES + 1)]))

    def range(self, deaths: float) -> tuple[float, float]:
        """The 80% range of PAGER's lognormal about an estimate."""
        spread = math.exp(_Z_80 * self.ln_sd)
        return deaths / spread, deaths * spread


@cache
def curves() -> dict[str, Curve]:
    rows = csv.DictReader(line for line in TABLE.read_text().splitlines() if not line.startswith("#"))
    return {row["country"]: Curve(float(row["theta"]), float(row["beta"]), float(row["ln_sd"])) for row in rows}


def country_code(country: str) -> str:
    code = country.strip().upper()
    if code not in curves():
        raise InvalidArgument(
            f'"{country}" is not a country code',
            hint="Use the two letters of ISO 3166, such as NP, SV or GB. PAGER's XF is California.",
        )
    return code


def alert(deaths: float) -> str:
    return next(colour for colour, least in _ALERTS.items() if deaths >= least)


def exposure(mmi: Floats, people: Floats, group: np.ndarray | int = 0, groups: int = 1) -> Floats:
    """People by (group, intensity − 1). Intensity 7 runs from 6.5 up to 7.5."""
    intensity = np.clip(np.floor(mmi + 0.5), 1, INTENSITIES).astype(np.intp) - 1
    return (
        np.bincount(group * INTENSITIES + intensity, people, groups * INTENSITIES)
        .reshape(groups, INTENSITIES)
        .astype(float)
    )
