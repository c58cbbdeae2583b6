"""What an assessment is asked to rest on, and the digest that tells when it is out of date."""

from dataclasses import dataclass

from hexhaven.errors import NotReady
from hexhaven.pl.events import Event
from hexhaven.pl.layers import sources
from hexhaven.pl.quake import inputs, reports
from hexhaven.pl.quake.choice import Choice, choose
from hexhaven.pl.quake.reports import HIT, Report
from hexhaven.pl.studies import Study
from hexhaven.quake.impact.region import TRAITS


@dataclass(frozen=True)
class Request:
    """Everything that an assessment rests on, short of the arrays."""

    study: Study
    event: Event
    outcome: str
    named: str | None
    choice: Choice
    caution: str | None
    reports: dict[str, Report]

    @classmethod
    def of(cls, study: Study, event: Event, outcome: str, named: str | None) -> "Request":
        choice, caution = choose(study, event, outcome, named)
        standing = reports.standing(study, event, outcome)
        if outcome != HIT and choice.stored is None and not any(report.final for report in standing.values()):
            raise NotReady(
                f'there is no model of "{outcome}", and event "{event.name}" has no final report of it',
                hint="The packaged curve estimates only people hit. Add a final report, or train on another event.",
            )
        return cls(study, event, outcome, named, choice, caution, standing)

    @property
    def factors(self) -> list[str]:
        """What the model reads, and what tells which districts are like those that have reported."""
        traits = [name for name in inputs.factor_names(self.study) if name in TRAITS and self.reports]
        return [*(self.choice.stored.model.features if self.choice.stored else []), *traits]

    @property
    def fingerprint(self) -> str:
        # The districts make the grid, and give the names and the census.
        districts = sources.fingerprint(self.study.relation("districts"))
        event, chosen = (self.event.id, self.event.version), (self.named, self.choice.key, self.caution)
        return inputs.digest(self.study, self.factors, districts, event, chosen, sorted(self.reports.items()))
