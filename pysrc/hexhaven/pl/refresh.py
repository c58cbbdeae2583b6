"""Bringing a study's stored results up to date."""

from collections.abc import Callable

from hexhaven.errors import InvalidArgument
from hexhaven.pl import clients, db, features, layers, runs, studies
from hexhaven.pl.clients import dependents
from hexhaven.pl.planning import maps
from hexhaven.pl.quake import assessing
from hexhaven.pl.shelter import scores
from hexhaven.pl.studies import Study

# In order. Each step does nothing if its inputs are unchanged, and says whether it did anything.
_STEPS: dict[str, Callable[[Study], bool]] = {
    "layers": layers.refresh,
    "features": features.refresh,
    "scores": scores.refresh,
    "assessments": assessing.refresh,
    "coverage": maps.refresh,
}
_VIEW_STEPS = {"views": clients.refresh, "materialized views": dependents.refresh}


@studies.as_owner
def start(study: Study, retrain: bool | None) -> int:
    if retrain is None:
        raise InvalidArgument("retrain must not be NULL", hint="Pass true or false.")
    return runs.start(study, retrain)


@studies.as_owner
def refresh(study: Study, retrain: bool | None, run: int | None = None) -> list[str]:
    """The steps that had work to do. `run` is one that has been started already."""
    if db.value("SELECT pg_is_in_recovery()"):
        db.notice("this server is a standby, so the refresh backs off")
        return []
    run = run or start(study.name, retrain)
    if not studies.try_lock(study):
        reason = f'study "{study.name}" is being changed by another transaction, so this refresh backs off'
        db.notice(reason)
        runs.finish(run, "backed off", reason)
        return []
    studies.lock(study)
    # Found anew for each step, because changed districts can change its `direct`.
    changed = [name for name, step in _STEPS.items() if runs.step(run, name, step, studies.find(study.name))]
    if changed:
        dependents.mark_stale(study)
    changed += [name for name, step in _VIEW_STEPS.items() if runs.step(run, name, step, study)]
    runs.finish(run, "succeeded")
    runs.forget_old(study)
    return changed
