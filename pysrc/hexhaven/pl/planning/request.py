"""The arguments that the planning functions share, checked. Their defaults are in the SQL declarations."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from hexhaven.errors import InvalidArgument, NotReady
from hexhaven.pl import arguments
from hexhaven.pl.studies import Study

_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("m2_per_person", "default_capacity", "time_limit_s"), (0.001, 10**9)),
    **dict.fromkeys(("sites", "budget", "default_cost"), (0, 10**15)),
    **dict.fromkeys(("share", "goal", "district_goal", "min_score", "gap"), (0, 1)),
    **dict.fromkeys(("fault_m", "hazardous_m"), (0, 10_000)),
    "radius_m": (1, 100_000),
    "lost_mmi": (1, 12),
}
_CHOICES = {"travel": ("streets", "straight"), "candidates": ("layer", "mapped", "all")}


@dataclass(frozen=True)
class _Checked:
    @classmethod
    def of(cls, given: Mapping[str, Any], **fixed: Any) -> Self:
        """Pick this class's fields out of a call's arguments. Only those that default to None may be NULL."""
        known = {**given, **fixed}
        return cls(**{field.name: known[field.name] for field in fields(cls) if field.name in known})

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if value is None and field.default is None:
                continue
            arguments.require(**{name: value})
            if name in _RANGES:
                arguments.between(name, value, *_RANGES[name])
            elif name in _CHOICES:
                arguments.one_of(name, value, _CHOICES[name])
            elif isinstance(value, list):
                arguments.filled(**{name: value or None})


@dataclass(frozen=True)
class Situation(_Checked):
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
class Siting(_Checked):
    """Where a new shelter may go."""

    avoid_hazards: bool
    fault_m: float
    hazardous_m: float
    candidates: str | None = None
    min_score: float | None = None
    force_in: list[str] | None = None
    force_out: list[str] | None = None


@dataclass(frozen=True)
class Aim(_Checked):
    """What a plan must achieve, within what limits, and how hard to try."""

    gap: float
    time_limit_s: float
    sites: int | None = None
    budget: float | None = None
    default_cost: float | None = None
    goal: float | None = None
    district_goal: float | None = None
    district_goals: str | None = None
