"""Working out an assessment, and storing it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from hexhaven.pl import db
from hexhaven.pl.quake import cells, inputs, relations, reports
from hexhaven.pl.quake.reports import HIT
from hexhaven.quake.impact import updating
from hexhaven.quake.impact.bp import BpNetwork
from hexhaven.quake.impact.region import Floats, Prior
from hexhaven.quake.impact.updating import Estimate, Reports

if TYPE_CHECKING:
    from hexhaven.pl.quake.assessing import Request

# The packaged curve gives another outcome only its shape: the reports must set the level.
_UNKNOWN_LEVEL_SD = 2.0
_NAMED_DISTRICTS = 3


@dataclass(frozen=True)
class Results:
    inputs: inputs.Inputs
    reports: Reports
    prior: Prior
    estimate: Estimate


def compute(request: "Request") -> Results:
    model = request.choice.model
    traits = [name for name in inputs.factor_names(request.study) if name in updating.TRAITS and request.reports]
    read = inputs.read(request.study, request.event, [*model.features, *traits], areas=isinstance(model, BpNetwork))
    prior, known = model.prior(read.region), Reports(*read.counts(request.reports))
    if request.outcome != HIT and request.choice.stored is None:
        prior = replace(prior, level_sd=_UNKNOWN_LEVEL_SD)
    return Results(read, known, prior, updating.update(read.region, prior, known, db.progress))


def store(request: "Request", results: Results) -> None:
    study, event, estimate, region = request.study, request.event, results.estimate, results.inputs.region
    final = results.reports.final
    provisional = ~np.isnan(results.reports.counts) & ~final
    labels = ["a scenario"] * event.scenario + ["synthetic data"] * study.synthetic
    shown = [f"{n} {kind}" for kind, n in (("final", final.sum()), ("provisional", provisional.sum())) if n]
    basis = "; ".join(
        [
            *labels,
            f"reports: {' and '.join(shown)} of {region.districts} districts" if shown else "no reports",
            request.choice.described(),
            *[request.caution or ""] * bool(request.caution and request.named),
            f"shaking: {results.inputs.shaking}",
        ]
    )
    unassessed = _unassessed(results.inputs)
    ranked = _store_districts(request, results, unassessed, basis)
    views: tuple[str | None, ...] = (None, None)
    if request.outcome == HIT:
        cells.store(study, event, results.inputs, results.prior, estimate)
        views = relations.define_own_views(study, event)
    total = {
        "event": event.name,
        "outcome": request.outcome,
        "summary": _summary(request, results, ranked, unassessed.sum(), labels),
        "hit_low": estimate.total_low,
        "hit": estimate.total,
        "hit_high": estimate.total_high,
        "population": region.people.sum(),
        "unassessed": np.array([unassessed.sum()]),
        "unassessed_km2": results.inputs.uncounted_km2.sum(),
        "final_reports": final.sum(),
        "provisional_reports": provisional.sum(),
        "basis": basis,
        "scenario": event.scenario,
        "synthetic": study.synthetic,
        "model": request.choice.name,
        "chosen_model": request.named,
        "event_id": event.id,
        "event_version": event.version,
        "cells_view": views[0],
        "districts_view": views[1],
        "fingerprint": request.fingerprint,
    }
    db.insert(study.relation("quake_totals"), total)
    _flag_reports(request, results)
    db.run(f"ANALYZE {study.relation('quake_totals')}, {study.relation('district_hits')}")


def _unassessed(read: inputs.Inputs) -> Floats:
    """Each district's people outside the population layer: by its census, or NaN where that is needed and not given."""
    census = np.array([district["population"] for district in read.districts], float)
    missing = np.maximum(np.round(census - read.region.people), 0)
    return np.where(read.uncounted_km2 > read.region.area / 100, missing, 0)


def _store_districts(request: "Request", results: Results, unassessed: Floats, basis: str) -> list[str]:
    """Returns the districts' names, worst hit first."""
    read, estimate, (counts, final) = results.inputs, results.estimate, (results.reports.counts, results.reports.final)
    counted = read.has_people
    hit, low, high = (
        np.where(counted | (counts > 0) | final, values, np.nan)
        for values in (estimate.hit, estimate.low, estimate.high)
    )
    high[~counted & ~final] = np.nan
    order = np.argsort(-hit, kind="stable")
    leads = np.select(
        [final, ~np.isnan(counts), ~counted],
        ["its final report", "at least its provisional report", "not assessed: no population data"],
        "estimated",
    )
    db.insert(
        request.study.relation("district_hits"),
        {
            "id": relations.district_ids(request.event, np.array([district["id"] for district in read.districts])),
            "outcome": request.outcome,
            "event_id": request.event.id,
            "district_id": np.array([district["district_id"] for district in read.districts], object),
            "rank": np.where(np.isnan(hit), np.nan, 1 + np.searchsorted(-hit[order], -hit)),
            "population": np.where(counted, read.region.people, np.nan),
            "unassessed": unassessed,
            "unassessed_km2": read.uncounted_km2,
            "mmi": read.region.means(read.region.factors["mmi"], read.region.weight),
            "hit": hit,
            "hit_low": low,
            "hit_high": high,
            "reported": counts,
            "final": final,
            "basis": np.array([f"{lead}; {basis}" for lead in leads], object),
        },
    )
    return [read.districts[i]["name"] or read.districts[i]["district_id"] for i in order if hit[i] >= 0.5]


def _summary(request: "Request", results: Results, ranked: list[str], unassessed: float, labels: list[str]) -> str:
    """Until a final report sets the level, a single number would claim too much: the ranking and range lead."""
    estimate, what = results.estimate, "people hit" if request.outcome == HIT else request.outcome
    worst = f"Worst hit: {', '.join(ranked[:_NAMED_DISTRICTS])}."
    if not ranked:
        away_km = results.inputs.region.factors["epicentre_km"].min()
        worst = f"No district is likely to be hit; the nearest is {away_km:,.0f} km from the epicentre."
    between = f"{_rounded(estimate.total_low)} to {_rounded(estimate.total_high)}"
    if results.reports.final.all():
        sentences = [f"{estimate.total:,.0f} {what}, by final reports from every district.", worst]
    elif results.reports.final.any():
        sentences = [f"About {_rounded(estimate.total)} {what} (80% range {between}).", worst]
    else:
        sentences = [worst, f"{between} {what} (80% range); no final report has set the level yet."]
    if np.isnan(unassessed):
        sentences.append("Part of the area has no population data, and was not assessed.")
    elif unassessed:
        sentences.append(
            f"{unassessed:,.0f} more people live where there is no population data, and were not assessed."
        )
    return " ".join([*(f"{label.capitalize()}." for label in labels), *sentences])


def _rounded(count: float) -> str:
    return f"{float(f'{count:.2g}' if count < 1e5 else f'{count:.3g}'):,.0f}"


def _flag_reports(request: "Request", results: Results) -> None:
    people = dict(zip((d["district_id"] for d in results.inputs.districts), results.inputs.region.people, strict=True))
    problems = {}
    for key, report in request.reports.items():
        if key not in people:
            problems[key] = "left out", "the study no longer has this district"
        elif report.count > round(people[key]):
            problems[key] = "flagged", f"the report of {report.count:,.0f} exceeds the population of {people[key]:,.0f}"
    reports.flag(request.study, request.event, request.outcome, problems)
