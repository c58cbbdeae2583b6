"""The arguments that the planning functions share, checked. Their defaults are in the SQL declarations."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from hexhaven.errors import InvalidArgument, NotReady, suggest
from hexhaven.pl.studies import Study

_POSITIVE = (math.ulp(0), 1e15, "more than 0")
_NOT_NEGATIVE = (0, 1e15, "0 or more")
_SHARE = (0, 1, "a share from 0 to 1")
_RANGES = {
    **dict.fromkeys(("m2_per_person", "default_capacity", "time_limit_s"), _POSITIVE),
    **dict.fromkeys(("sites", "budget", "default_cost"), _NOT_NEGATIVE),
    **dict.fromkeys(("share", "goal", "district_goal", "min_score", "gap"), _SHARE),
    **dict.fromkeys(("fault_m", "hazardous_m"), (0, 100_000, "from 0 to 100,000 metres")),
    "radius_m": (1, 100_000, "from 1 to 100,000 metres"),
    "lost_mmi": (1, 12, "an intensity from 1 to 12"),
}
_CHOICES = {"travel": ("streets", "straight"), "per": ("cell", "district"), "candidates": ("layer", "mapped", "all")}


def check(name: str, value: Any, *, required: bool = True) -> None:
    if value is None:
        if required:
            raise InvalidArgument(f"{name} must not be NULL", hint="Leave it out to get the default.")
    elif name in _RANGES:
        low, high, expected = _RANGES[name]
        if not low <= value <= high:
            raise InvalidArgument(f"{name} must be {expected}, not {value:g}")
    elif name in _CHOICES and value not in _CHOICES[name]:
        raise InvalidArgument(f'{name} cannot be "{value}"', hint=suggest(value, _CHOICES[name]))


@dataclass(frozen=True)
class Arguments:
    @classmethod
    def of(cls, given: Mapping[str, Any], **fixed: Any) -> Self:
        """Pick this class's fields out of a call's arguments. Those with no default here must not be NULL."""
        known = {**given, **fixed}
        return cls(**{field.name: known[field.name] for field in fields(cls) if field.name in known})

    def __post_init__(self) -> None:
        for field in fields(self):
            check(field.name, getattr(self, field.name), required=field.default is not None)


@dataclass(frozen=True)
class Situation(Arguments):
    """Who needs a shelter, how far they go, and which shelters are there for them."""

    radius_m: float
    travel: str | None = None
    demand: str | None = None
    share: float = 1.0
    event: str | None = None
    capacity: bool = False
    m2_per_person: float = 1.0
    default_capacity: float | None = None
    lost_mmi: float | None = None
    lose_hazards: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lost_mmi is not None and self.event is None:
            raise InvalidArgument("lost_mmi needs an event", hint="Pass event => the name of an assessed event.")
        if self.default_capacity is not None and not self.capacity:
            raise InvalidArgument("default_capacity has no effect without capacity", hint="Pass capacity => true.")

    def on_streets(self, study: Study) -> bool:
        roads = study.has("layer_roads")
        if self.travel == "streets" and not roads:
            raise NotReady(
                f'study "{study.name}" has no roads', hint="Add a roads layer, or pass travel => 'straight'."
            )
        return roads and self.travel != "straight"


@dataclass(frozen=True)
class Siting(Arguments):
    """Where a new shelter may go."""

    avoid_hazards: bool
    fault_m: float
    hazardous_m: float
    candidates: str | None = None
    min_score: float | None = None
    force_in: list[str] | None = None
    force_out: list[str] | None = None


@dataclass(frozen=True)
class Aim(Arguments):
    """What a plan must achieve, within what limits, and how hard to try."""

    gap: float
    time_limit_s: float
    sites: int | None = None
    budget: float | None = None
    default_cost: float | None = None
    goal: float | None = None
    district_goal: float | None = None
    district_goals: str | None = None
