"""Making a plan: from a call's arguments to a problem, and from its solution to sites and a summary."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from hexhaven.errors import BadData, InvalidArgument, NotFound
from hexhaven.pl import arguments, clients, db, districts, studies
from hexhaven.pl.planning import relations, saved, sites
from hexhaven.pl.planning.candidates import Candidates
from hexhaven.pl.planning.columns import Columns, as_rows, cell_texts, point_texts, stacked, take
from hexhaven.pl.planning.demand import Demand
from hexhaven.pl.planning.pairs import Pairs
from hexhaven.pl.planning.request import Aim, Siting, Situation
from hexhaven.pl.studies import Study
from hexhaven.planning import Floats, Indices, solver
from hexhaven.planning.problem import Problem
from hexhaven.planning.service import Cover, Flow

# A shortfall of fewer people than this is rounding error.
_ROUNDING = 0.01


def plan(given: Mapping[str, Any]) -> Sequence[Any]:
    study, request = studies.find(given["study"]), _request(given)
    if given["save_as"] is None:
        checked = {"study": study.name} | _options(*request)
        return db.rows("SELECT * FROM hexhaven._unsaved_plan($1::jsonb)", checked)
    arguments.require(replace=given["replace"])
    return _result(_make_and_save(study.name, given["save_as"], given["replace"], *request))


def unsaved(json: str) -> list[tuple[Any, ...]]:
    given = db.from_json(json)
    return _result(_make(studies.find(given.get("study")), *_request(given)))


def _request(given: Mapping[str, Any]) -> tuple[Situation, Siting, Aim]:
    return Situation.of(given), Siting.of(given), Aim.of(given)


def _options(situation: Situation, siting: Siting, aim: Aim) -> dict[str, Any]:
    return asdict(situation) | asdict(siting) | asdict(aim)


@studies.changes
def _make_and_save(
    study: Study, name: str, replace: bool, situation: Situation, siting: Siting, aim: Aim
) -> saved.Plan:
    saved.claim(study, name, replace)
    made = _make(study, situation, siting, aim)
    with relations.defined(study):
        saved.save(study, name, made)
    clients.publish(study)
    return made


def _result(made: saved.Plan) -> list[tuple[Any, ...]]:
    _say(made.summary)
    found, summary = made.sites, made.summary
    rest = ("people_gained", "score", "name", "district_id", "reason", "hazard", "capacity", "cost", "coverage")
    whole = (np.full(len(found["rank"]), summary[key]) for key in ("gap", "shortfall"))
    return as_rows(found["rank"], cell_texts(found["cell"]), point_texts(found), *(found[key] for key in rest), *whole)


def _make(study: Study, situation: Situation, siting: Siting, aim: Aim) -> saved.Plan:
    if all(limit is None for limit in (aim.sites, aim.budget, aim.goal, aim.district_goal, aim.district_goals)):
        raise InvalidArgument("a plan needs sites, a budget or a goal", hint="Pass sites => 50, say, or goal => 0.8.")
    demand = Demand.of(study, situation)
    shares = _district_goals(study, demand, aim)
    shelters = _open_shelters(study, situation, demand)
    kind, new = _eligible(study, situation, siting, aim, demand)
    count, none = len(shelters["id"]), np.zeros(len(shelters["id"]))
    places = stacked(shelters | {"forced": none > 0, "cost": none, "score": none}, new)
    every = np.arange(len(places["id"]))
    pairs = Pairs.of(demand, places, None if situation.capacity else count)
    reach = pairs.reach
    # District goals alone ask for the fewest sites too.
    fewest = aim.goal is not None or (aim.sites is None and aim.budget is None)
    problem = Problem(
        reach=csr_array((np.ones(reach.nnz), reach.indices, reach.indptr), reach.shape),
        people=pairs.people,
        district=pairs.district,
        minimum=shares * pairs.everyone,
        existing=every < count,
        forced=places["forced"],
        cost=np.nan_to_num(places["cost"]),
        preference=np.nan_to_num(places["score"]),
        capacity=places["capacity"] if situation.capacity else None,
        sites=np.inf if aim.sites is None else aim.sites,
        budget=np.inf if aim.budget is None else aim.budget,
        goal=(aim.goal or 0) * pairs.everyone.sum() if fewest else None,
    )
    solution = solver.solve(problem, aim.gap, aim.time_limit_s, db.progress)

    chosen = take(new, solution.sites - count)
    chosen["district_id"] = sites.district_ids(study, chosen)
    options = _options(situation, siting, aim) | {
        "travel": "straight" if demand.atlas is None else "streets",
        "candidates": kind,
        "district_goals": db.from_json(aim.district_goals),
    }
    return _summarised(problem, pairs, solution, chosen, demand.districts["district_id"], options)


def _summarised(
    problem: Problem, pairs: Pairs, solution: solver.Plan, chosen: Columns, ids: np.ndarray, options: dict[str, Any]
) -> saved.Plan:
    def served(opened: Indices, capacity: Floats | None) -> Floats:
        """Each district's people, measured afresh as shelter_coverage does."""
        part, all_open = pairs.reach[opened], np.ones(len(opened), bool)
        if capacity is None:
            return problem.by_district(problem.people - Cover(part, problem.people, all_open).waiting)
        flow = Flow(part, problem.people, capacity[opened], all_open, db.progress)
        return problem.by_district(problem.people - flow.waiting)

    today = np.flatnonzero(problem.existing)
    opened, people = np.r_[today, solution.sites], pairs.everyone
    short = problem.minimum - served(opened, None)
    by_district = {
        "sites": np.array([(chosen["district_id"] == key).sum() for key in ids]),
        "people": people,
        "served_before": served(today, problem.capacity),
        "served_after": served(opened, problem.capacity),
        "people_unreachable": (people - problem.within_reach(np.ones_like(problem.existing))).clip(min=0),
        "shortfall": np.where(short > _ROUNDING, short, 0),
    }
    summary = {key: column.sum() for key, column in by_district.items()}
    if crowded := ((short <= _ROUNDING) & (problem.minimum - by_district["served_after"] > _ROUNDING)).sum():
        db.warning(
            f"in {crowded:,} of {len(ids):,} districts the goal is met by reach, but not by places",
            detail="Districts' goals count the people within reach, whatever the capacity.",
        )
    missed = (problem.goal or 0) - summary["served_after"]
    summary |= {
        "shortfall": max(missed if missed > _ROUNDING else 0.0, summary["shortfall"]),
        "people_gained": solution.gains.sum(),
        "cost": chosen["cost"].sum(),
        "most_people": solution.most_people,
        "fewest_sites": solution.fewest_sites,
        "gap": solution.gap,
        "options": {key: value for key, value in options.items() if value is not None},
    }
    chosen |= {
        "rank": np.arange(1, len(solution.sites) + 1),
        "people_gained": solution.gains,
        "coverage": (summary["served_before"] + np.cumsum(solution.gains)) / (people.sum() or np.nan),
    }
    return saved.Plan(summary, chosen, by_district | {"district_id": ids})


def _district_goals(study: Study, demand: Demand, aim: Aim) -> Floats:
    shares = np.full(len(demand.districts["id"]), aim.district_goal or 0.0)
    goals = db.from_json(aim.district_goals or "{}")
    if not isinstance(goals, dict) or not all(type(s) in (int, float) and 0 <= s <= 1 for s in goals.values()):
        raise InvalidArgument(
            "district_goals must give districts a share from 0 to 1", hint='Write it as {"North": 0.8}.'
        )
    for (key, share), match in zip(goals.items(), districts.match(study, goals), strict=True):
        if match.district_id is None:
            raise NotFound(f'"{key}" in district_goals: {match.reason}', hint="Give a district's code or name.")
        shares[demand.districts["district_id"] == match.district_id] = share
    return shares


def _open_shelters(study: Study, situation: Situation, demand: Demand) -> Columns:
    shelters = sites.existing(study, situation, demand)
    sites.say_if_no_shelters(study, shelters)
    shelters = take(shelters, shelters["status"] == "open")
    if situation.capacity and (unknown := np.isnan(shelters["capacity"]).sum()):
        raise BadData(
            f"the capacity of {unknown:,} of {len(shelters['id']):,} open shelters is unknown",
            hint="Give the shelters a capacity or an area, or pass default_capacity.",
        )
    return shelters


def _eligible(study: Study, situation: Situation, siting: Siting, aim: Aim, demand: Demand) -> tuple[str, Columns]:
    """The kind of candidates, and those that the plan may choose."""
    candidates = Candidates(study, siting)
    found = candidates.sites
    lost = sites.status(study, found, situation, demand, "") != ""
    if (lost & found["forced"]).any():
        raise InvalidArgument(
            "a site in force_in would be lost in this event", hint="Leave it out, or count fewer sites as lost."
        )
    found = take(sites.with_capacity(found, situation), found["eligible"] & ~lost)
    found["cost"] = np.where(
        found["cost"] >= 0, found["cost"], np.nan if aim.default_cost is None else aim.default_cost
    )
    for column, needed in (("capacity", situation.capacity), ("cost", aim.budget is not None)):
        if needed and (unknown := np.isnan(found[column])).any():
            message = f"the {column} of {unknown.sum():,} of {len(unknown):,} candidates is unknown"
            hint = f"Give it in the candidates layer, or pass default_{column}."
            if unknown.all() or found["forced"][unknown].any():
                raise BadData(message, hint=hint)
            db.warning(f"{message}, so they are left out", hint=hint)
            found = take(found, ~unknown)
    if aim.sites is not None and (forced := found["forced"].sum()) > aim.sites:
        raise InvalidArgument(f"{forced} sites are forced in, and the plan has {aim.sites}", hint="Raise sites.")
    if aim.budget is not None and (cost := found["cost"][found["forced"]].sum()) > aim.budget * (1 + 1e-12):
        raise InvalidArgument(f"the sites forced in cost {cost:g}, and the budget is {aim.budget:g}", hint="Raise it.")
    return candidates.kind, found


def _say(summary: dict[str, Any]) -> None:
    options, people, beyond = summary["options"], summary["people"] or 1, round(summary["people_unreachable"])
    db.notice(
        f"{summary['sites']:,} new sites serve {summary['people_gained']:,.0f} more people: coverage goes from"
        f" {summary['served_before'] / people:.1%} to {summary['served_after'] / people:.1%}",
        detail=f"That is within {summary['gap']:.2%} of the best."
        + (f" {beyond:,} people are beyond every shelter and candidate." if beyond else ""),
    )
    if summary["shortfall"]:
        db.warning(f"the plan falls short of its goals by {summary['shortfall']:,.0f} people")
    elif summary["sites"] < options.get("sites", 0) and not {"goal", "budget"} & set(options):
        db.notice("no other candidate would add anyone")
    if summary["gap"] > options["gap"] + 1e-6:
        db.warning(
            f"the plan is not proven to be within {options['gap']:.2%} of the best",
            hint="A longer time_limit_s may do better.",
        )
