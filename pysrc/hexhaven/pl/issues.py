"""Listing what was repaired, left out or flagged, in `hexhaven.data_issues`."""

from typing import Any

from hexhaven.pl import db
from hexhaven.pl.studies import Study


def record(
    study: Study,
    role: str,
    step: str,
    query: str,
    *parameters: Any,
    source: str | None = None,
    keep: bool = False,
    among: str = "true",
) -> int:
    """Replace what `step` listed for this role and source with the rows of `query`, and return their number.

    The query gives `source_row, action, reason, geom` in that order. An action is 'repaired', 'left out' or 'flagged'.
    With `keep`, they are added to the earlier ones. `among` is a condition on `geom`, outside which nothing changes.
    """
    keys = ", ".join(map(db.literal, (study.name, role, step, source)))
    if not keep:
        db.run(
            "DELETE FROM hexhaven.data_issues"
            f" WHERE (study, role, step) = ($1, $2, $3) AND source IS NOT DISTINCT FROM $4 AND {among}",
            study.name, role, step, source,
        )  # fmt: skip
    return db.run(
        f"""
        INSERT INTO hexhaven.data_issues (study, role, step, source, source_row, action, reason, geom)
        SELECT {keys}, source_row::text, action, reason, geom::geometry
        FROM ({query}) AS found (source_row, action, reason, geom) WHERE {among}
        """,
        *parameters,
    )
