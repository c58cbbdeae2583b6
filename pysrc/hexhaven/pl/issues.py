"""Listing what was repaired, left out or flagged, in `hexhaven.data_issues`."""

from typing import Any

from hexhaven.pl import db
from hexhaven.pl.studies import Study


def record(study: Study, role: str, step: str, query: str, *parameters: Any, source: str | None = None) -> int:
    """Replace what `step` listed for this role and source with the rows of `query`, and return their number.

    The query gives `source_row, action, reason, geom` in that order. An action is 'repaired', 'left out' or 'flagged'.
    """
    keys = ", ".join(map(db.literal, (study.name, role, step, source)))
    db.run(f"DELETE FROM hexhaven.data_issues WHERE (study, role, step, source) IS NOT DISTINCT FROM ({keys})")
    return db.run(
        f"""
        INSERT INTO hexhaven.data_issues (study, role, step, source, source_row, action, reason, geom)
        SELECT {keys}, source_row::text, action, reason, geom::geometry
        FROM ({query}) AS found (source_row, action, reason, geom)
        """,
        *parameters,
    )
