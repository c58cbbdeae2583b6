"""Users' own materialized views over a study's results."""

from collections import defaultdict
from dataclasses import dataclass

from hexhaven.pl import db
from hexhaven.pl.studies import Study

# What reads what, from the study's relations and the extension's objects outwards, through views and through functions
# with SQL-standard bodies. PostgreSQL does not know what any other function reads.
_EDGES = """
    WITH RECURSIVE ours (class, id) AS (
        SELECT 'pg_class'::regclass::oid, to_regclass(format('%I.%I', study, name))::oid
        FROM hexhaven._relations WHERE study = $1
        UNION ALL
        SELECT classid, objid FROM pg_depend
        WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e'
          AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'hexhaven')
    ),
    edge (class, id, source_class, source_id) AS (
        SELECT class, id, 0::oid, 0::oid FROM ours
        UNION
        SELECT CASE WHEN r.oid IS NULL THEN d.classid ELSE 'pg_class'::regclass::oid END,
               coalesce(r.ev_class, d.objid), e.class, e.id
        FROM edge AS e JOIN pg_depend AS d ON d.refclassid = e.class AND d.refobjid = e.id AND d.deptype = 'n'
        LEFT JOIN pg_rewrite AS r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
        WHERE d.classid = 'pg_proc'::regclass OR r.ev_type = '1' AND r.ev_class <> e.id
    )
    SELECT e.class || ':' || e.id AS reader, e.source_class || ':' || e.source_id AS source, m.*
    FROM edge AS e LEFT JOIN LATERAL (
        SELECT format('%s.%I', c.relnamespace::regnamespace, c.relname) AS name,
               c.relispopulated AND EXISTS (
                   SELECT FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid
                                          AND indpred IS NULL AND indexprs IS NULL) AS concurrent
        FROM pg_class AS c
        WHERE e.class = 'pg_class'::regclass AND c.oid = e.id AND c.relkind = 'm' AND pg_get_userbyid(c.relowner) = $2
          AND NOT EXISTS (SELECT FROM hexhaven._relations WHERE name = c.relname
                                                            AND to_regnamespace(quote_ident(study)) = c.relnamespace)
    ) AS m ON true
    WHERE NOT EXISTS (SELECT FROM ours WHERE (ours.class, ours.id) = (e.class, e.id))
"""


@dataclass(frozen=True)
class _View:
    name: str
    concurrent: bool
    reads: set[str]  # the other views of this kind that feed it, directly or not


def _in_order(study: Study) -> list[_View]:
    """The owner's materialized views over the study, each after those that it reads."""
    edges = db.rows(_EDGES, study.name, study.owner)
    owned = {edge["reader"]: edge for edge in edges if edge["name"]}
    sources = defaultdict(set)
    for edge in edges:
        sources[edge["reader"]].add(edge["source"])

    def feeders(node: str) -> set[str]:
        found, nearest = {node}, {node}
        while nearest := set().union(*(sources[source] for source in nearest)) - found:
            found |= nearest
        return {owned[source]["name"] for source in found - {node} if source in owned}

    views = [_View(edge["name"], edge["concurrent"], feeders(node)) for node, edge in owned.items()]
    # A view has all the feeders of each view that it reads, and one more.
    return sorted(views, key=lambda view: (len(view.reads), view.name))


def states(study: Study) -> dict[str, bool]:
    """Whether each is stale."""
    return {view.name: stale for view, stale in _checked(study)}


def mark_stale(study: Study) -> None:
    db.run("DELETE FROM hexhaven._fresh_views WHERE study = $1", study.name)


def _checked(study: Study) -> list[tuple[_View, bool]]:
    fresh = {row["name"] for row in db.rows("SELECT name FROM hexhaven._fresh_views WHERE study = $1", study.name)}
    views = _in_order(study)
    for view in views:
        if view.reads - fresh:
            fresh.discard(view.name)
    return [(view, view.name not in fresh) for view in views]


def refresh(study: Study) -> bool:
    """Refresh those that are stale. One that cannot be is left with a warning: it must not hold back the results."""
    views = [view for view, stale in _checked(study) if stale]
    waiting = {view.name for view in views}
    for view in views:
        if not view.reads & waiting and _refreshed(view):
            waiting.remove(view.name)
            db.run("INSERT INTO hexhaven._fresh_views VALUES ($1, $2) ON CONFLICT DO NOTHING", study.name, view.name)
    return len(waiting) < len(views)


def _refreshed(view: _View) -> bool:
    problem = f"materialized view {view.name} was left stale"
    if not view.concurrent:
        db.warning(
            problem,
            detail="Only one that holds data and has a unique index can be refreshed without blocking its readers.",
            hint="Fill it once, and give it a unique index on plain columns.",
        )
        return False
    try:
        with db.savepoint():
            db.run(f"REFRESH MATERIALIZED VIEW CONCURRENTLY {view.name}")
    except db.SqlError as error:
        if error.sqlstate == db.CANCELLED:
            raise
        db.warning(problem, detail=str(error), hint="Mend it or drop it.")
        return False
    return True
