"""`[plans.NAME]` in the study file."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from psycopg import sql
from psycopg.types.json import Jsonb
from pydantic import Field, model_validator

from hexhaven.errors import NotFound, suggest
from hexhaven.ingest.source import Spec, Text

if TYPE_CHECKING:
    from hexhaven.cli.session import Session
    from hexhaven.ingest.study_file import StudyFile

Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]


class PlanSpec(Spec):
    """Arguments of `shelter_plan`, which gives the defaults."""

    sites: Annotated[int, Field(ge=0, lt=2**31, strict=True)] | None = None
    radius_m: Positive | None = None
    travel: Literal["streets", "straight"] | None = None
    budget: Amount | None = None
    default_cost: Amount | None = None
    goal: Share | None = None
    district_goal: Share | None = None
    district_goals: dict[str, Share] | None = None
    candidates: Literal["layer", "mapped", "all"] | None = None
    min_score: Share | None = None
    force_in: list[Text] | None = None
    force_out: list[Text] | None = None
    avoid_hazards: bool | None = None
    fault_m: Amount | None = None
    hazardous_m: Amount | None = None
    demand: Text | None = None
    share: Share | None = None
    event: Text | None = None
    capacity: bool | None = None
    m2_per_person: Positive | None = None
    default_capacity: Positive | None = None
    lost_mmi: Annotated[float, Field(ge=1, le=12)] | None = None
    lose_hazards: bool | None = None
    gap: Share | None = None
    time_limit_s: Positive | None = None

    @model_validator(mode="after")
    def _has_an_aim(self) -> Self:
        if not self.model_fields_set & {"sites", "budget", "goal", "district_goal", "district_goals"}:
            raise ValueError('needs "sites", "budget" or a goal')
        return self


def make_plan(session: "Session", study_file: "StudyFile", name: str) -> bool:
    """Make and save the plan, and say whether that was needed. The study must have been refreshed."""
    if name not in study_file.plans:
        raise NotFound(f'the study file has no plan "{name}"', hint=suggest(name, study_file.plans))
    entry = study_file.plans[name].model_dump(exclude_none=True)
    connection, plans = session.connection, sql.Identifier(study_file.name, "shelter_plans")
    values: dict[str, Any] = {key: Jsonb(value) if isinstance(value, dict) else value for key, value in entry.items()}
    arguments = sql.SQL(", ").join(
        sql.SQL("{} => {}").format(sql.Identifier(key), sql.Literal(value))
        for key, value in (values | {"study": study_file.name, "save_as": name, "replace": True}).items()
    )
    keys = {"plans": plans, "name": name, "entry": Jsonb(entry)}
    with connection.transaction():
        current = sql.SQL("SELECT 1 FROM {plans} WHERE plan = {name} AND study_file_entry = {entry} AND NOT stale")
        if connection.execute(current.format(**keys)).fetchone():
            return False
        connection.execute(sql.SQL("SELECT FROM shelter_plan({})").format(arguments))
        connection.execute(sql.SQL("UPDATE {plans} SET study_file_entry = {entry} WHERE plan = {name}").format(**keys))
    return True
