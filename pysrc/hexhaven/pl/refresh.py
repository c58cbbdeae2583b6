"""Bringing a study's stored results up to date."""

from collections.abc import Callable

from hexhaven.pl import db, layers, studies
from hexhaven.pl.studies import Study

# In order. Each step does nothing if its inputs are unchanged, and says whether it did anything.
_STEPS: dict[str, Callable[[Study], bool]] = {
    "layers": layers.refresh,
}


@studies.as_owner
def refresh(study: Study) -> list[str]:
    """The steps that had work to do."""
    if not studies.try_lock(study):
        db.notice(f'study "{study.name}" is being changed by another transaction, so this refresh backs off')
        return []
    studies.lock(study)
    return [name for name, step in _STEPS.items() if step(study)]
