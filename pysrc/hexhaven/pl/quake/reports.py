"""Counts from the field: adding them, and which of a district's reports stands."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hexhaven.errors import BadData, InvalidArgument, NotFound, suggest
from hexhaven.pl import db, districts, events, issues
from hexhaven.pl.arguments import require
from hexhaven.pl.events import Event
from hexhaven.pl.layers.cleaning import FRACTION, THOUSANDS
from hexhaven.pl.studies import Study

HIT = "hit"
_MOST = 1e10


@dataclass(frozen=True)
class Report:
    count: float
    final: bool


def standing(study: Study, event: Event, outcome: str) -> dict[str, Report]:
    """The report in force for each district that has one."""
    found: dict[str, Report] = {}
    finals: dict[str, Report] = {}
    for row in db.rows(
        "SELECT district_id, count, final FROM hexhaven.reports"
        " WHERE study = $1 AND event = $2 AND outcome = $3 ORDER BY reported_at, id",
        study.name, event.name, outcome,
    ):  # fmt: skip
        key, report = row["district_id"], Report(row["count"], row["final"])
        if row["count"] is None:
            found.pop(key, None)
            finals.pop(key, None)
        elif report.final:
            found[key] = finals[key] = report
        else:
            found[key] = finals[key] if key in finals and report.count <= finals[key].count else report
    return found


@events.changes
def add(study: Study, event: Event, district: str, count: float, final: bool, outcome: str, reported_at: str) -> None:
    require(district_id=district, hit=count, final=final, outcome=outcome, reported_at=reported_at)
    # A report from the future would outrank its own correction or withdrawal. A clock a little fast is taken as now.
    if not db.value(
        "SELECT isfinite(t) AND t < clock_timestamp() + '5 min' FROM (SELECT $1::timestamptz AS t) AS given",
        reported_at,
    ):
        raise InvalidArgument(
            f"reported_at is {reported_at}, which is not a time in the past",
            hint="Give the time of the count with its time zone, or leave it out to mean now.",
        )
    [district_id] = _district_ids(study, [district])
    _insert(study, event, outcome, {district_id: _count(count, district)}, final, None, reported_at)


@events.changes
def withdraw(study: Study, event: Event, district: str, outcome: str) -> None:
    require(district_id=district, outcome=outcome)
    [district_id] = _district_ids(study, [district])
    if district_id not in standing(study, event, outcome):
        raise NotFound(f'district "{district}" has no report of "{outcome}"', hint="hexhaven.reports lists them.")
    _insert(study, event, outcome, {district_id: math.nan}, False, None)


@events.changes
def add_table(study: Study, event: Event, source: str, columns: str, final: bool, origin: str | None) -> int:
    require(source=source, columns=columns, final=final)
    given = _read(study, event, source, db.from_json(columns))
    listed: dict[str, dict[str, Report]] = {}
    for row in db.rows(
        """
        SELECT DISTINCT ON (outcome, district_id) outcome, district_id, count, final FROM hexhaven.reports
        WHERE study = $1 AND event = $2 AND origin = $3 ORDER BY outcome, district_id, id DESC
        """,
        study.name, event.name, origin,
    ):  # fmt: skip
        if row["count"] is not None:
            listed.setdefault(row["outcome"], {})[row["district_id"]] = Report(row["count"], row["final"])
    changed = 0
    for outcome in sorted(given.keys() | listed.keys()):
        counts, in_force = given.get(outcome, {}), standing(study, event, outcome)
        # A list is compared with its own last state, so that loading it again does not undo a later correction.
        before = in_force if origin is None else listed.get(outcome, {})
        news = {key: count for key, count in counts.items() if before.get(key) != Report(count, final)}
        if origin is not None:
            news |= {key: math.nan for key in before if key not in counts and in_force.get(key) == before[key]}
        _insert(study, event, outcome, news, final, origin)
        changed += len(news)
    return changed


def _read(study: Study, event: Event, source: str, columns: object) -> dict[str, dict[str, float]]:
    """Each outcome's counts, by district."""
    if not (
        isinstance(columns, dict)
        and "district" in columns
        and len(columns) > 1
        and all(key and isinstance(name, str) for key, name in columns.items())
    ):
        raise InvalidArgument(
            "columns must name the column of districts, and at least one of counts",
            hint='For example: {"district": "code", "hit": "affected"}.',
        )
    present = db.value(
        "SELECT array_agg(attname::text) FROM pg_attribute"
        " WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped",
        source,
    )
    for name in columns.values():
        if name not in present:
            raise NotFound(f'the reports have no column "{name}"', hint=suggest(name, present))
    outcomes = [key for key in columns if key != "district"]
    fields = ", ".join(f"nullif(btrim({db.ident(columns[key])}::text), '')" for key in outcomes)
    rows = db.rows(f"SELECT {db.ident(columns['district'])}::text AS key, ARRAY[{fields}] AS counts FROM {source}")
    rows = [row for row in rows if any(row["counts"])]
    fractions = [text for row in rows for text in row["counts"] if text and re.match(FRACTION, text)]
    if fractions and all(re.match(THOUSANDS, text) for text in fractions):
        raise BadData(
            f'the count "{fractions[0]}" may have a point for thousands', hint="Give whole numbers, with no separator."
        )
    ids = _joined(study, event, [row["key"] or "" for row in rows])
    found: dict[str, dict[str, float]] = {outcome: {} for outcome in outcomes}
    for district_id, row in zip(ids, rows, strict=True):
        for outcome, text in zip(outcomes, row["counts"], strict=True):
            if text is None or district_id is None:
                continue
            count = _count(text, row["key"])
            if found[outcome].setdefault(district_id, count) != count:
                raise BadData(
                    f'district "{row["key"]}" has two different counts of "{outcome}"',
                    hint="Keep one row a district: sum the parts, or keep the newest.",
                )
    return found


def _joined(study: Study, event: Event, keys: list[str]) -> list[str | None]:
    """Each row's district. Totals and rows that match none are listed, unless no row matches, which is an error."""
    matches = districts.match(study, keys)
    lost = {key: str(match.reason) for key, match in zip(keys, matches, strict=True) if match.district_id is None}
    if lost.keys() == set(keys):
        _district_ids(study, keys)
    query = "SELECT unnest($1::text[]), 'left out', unnest($2::text[]), NULL"
    if issues.record(study, "reports", "join", query, list(lost), list(lost.values()), source=event.name):
        db.warning(
            f"left out of the reports: {'; '.join(list(lost.values())[:5])}",
            hint="hexhaven.data_issues lists them all.",
        )
    return [match.district_id for match in matches]


def _count(value: str | float, district: str) -> float:
    try:
        count = float(value)
    except ValueError:
        count = math.nan
    if not 0 <= count <= _MOST:
        raise BadData(
            f'the count for district "{district}" is "{value}"',
            hint=f"Give a plain number from 0 to {_MOST:.0e}. Where there is no count, give no report.",
        )
    return count


def _district_ids(study: Study, keys: Sequence[str]) -> list[str]:
    ids = []
    for key, match in zip(keys, districts.match(study, keys), strict=True):
        if match.district_id is None:
            raise NotFound(
                f'"{key}" does not name one district of study "{study.name}"',
                detail=match.reason,
                hint=f"{study.relation('districts')} lists their codes and names.",
            )
        ids.append(match.district_id)
    return ids


def _insert(
    study: Study,
    event: Event,
    outcome: str,
    counts: dict[str, float],
    final: bool,
    origin: str | None,
    reported_at: str | None = None,
) -> None:
    if outcome != HIT and outcome.strip().lower() == HIT:
        raise InvalidArgument(f'outcome "{outcome}" would be kept apart from "{HIT}"', hint=f'Write it as "{HIT}".')
    db.run(
        """
        INSERT INTO hexhaven.reports (study, event, outcome, district_id, count, final, origin, reported_at)
        SELECT $1, $2, $3, unnest($4::text[]), unnest($5::float8[]), $6, $7, least($8::timestamptz, now())
        """,
        study.name, event.name, outcome, list(counts), np.array(list(counts.values()), float),
        final, origin, reported_at,
    )  # fmt: skip


def flag(study: Study, event: Event, outcome: str, problems: dict[str, tuple[str, str]]) -> None:
    """List, by district, the action and reason for each of these reports that deserves a second look."""
    issues.record(
        study, "reports", outcome, "SELECT unnest($1::text[]), unnest($2::text[]), unnest($3::text[]), NULL",
        list(problems), [action for action, _ in problems.values()], [reason for _, reason in problems.values()],
        source=event.name,
    )  # fmt: skip
