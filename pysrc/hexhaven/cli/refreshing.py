"""Refreshing a study, with its tiles spread over several connections or machines first."""

from hexhaven import staging
from hexhaven.cli.session import Session
from hexhaven.ingest import access
from hexhaven.jobs import Workers


def refresh(session: Session, study: str, jobs: int, scheduler: str | None) -> list[str]:
    """The steps that had work to do. Tiles are kept as they finish, so a second call resumes an interrupted one."""
    connection = session.connection
    if tiles := connection.execute("SELECT * FROM hexhaven._outstanding_tiles(%s)", [study]).fetchall():
        with session.step(f"Work out {len(tiles):,} tiles"):
            if scheduler:
                from hexhaven.workers.tiles import stage

                stage(scheduler, connection, study, tiles, session.progress)
            else:
                staging.stage(session.url, study, tiles, Workers(min(jobs, len(tiles)), session.progress))
    with session.step("Build features"), connection.transaction():
        # hex_refresh alone would back off from a scheduled one, and the caller needs its results.
        access.lock(connection, study)
        [(steps,)] = connection.execute("SELECT hex_refresh(%s)", [study])
    return list(steps)
