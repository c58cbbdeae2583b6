"""Refreshing a study, with its tiles spread over several connections first."""

from contextlib import ExitStack, suppress
from queue import SimpleQueue
from typing import Any

import psycopg
from psycopg.errors import SerializationFailure, UniqueViolation

from hexhaven.cli.session import Session, open_connection
from hexhaven.ingest import access
from hexhaven.jobs import Workers


def refresh(session: Session, study: str, jobs: int) -> list[str]:
    """The steps that had work to do. Tiles are kept as they finish, so a second call resumes an interrupted one."""
    connection = session.connection
    if tiles := connection.execute("SELECT * FROM hexhaven._outstanding_tiles(%s)", [study]).fetchall():
        with session.step(f"Work out {len(tiles):,} tiles"):
            _stage(session, study, tiles, min(jobs, len(tiles)))
    with session.step("Build features"), connection.transaction():
        # hex_refresh alone would back off from a scheduled one, and the caller needs its results.
        access.lock(connection, study)
        [(steps,)] = connection.execute("SELECT hex_refresh(%s)", [study])
    return list(steps)


def _stage(session: Session, study: str, tiles: list[tuple[Any, ...]], jobs: int) -> None:
    idle: SimpleQueue[psycopg.Connection] = SimpleQueue()

    def work(tile: tuple[Any, ...]) -> None:
        connection = idle.get()
        try:
            # Another build has staged this tile or changed the study meanwhile. The refresh makes up any lack.
            with suppress(UniqueViolation, SerializationFailure), connection.transaction():
                connection.execute("SELECT hexhaven._stage_tile(%s, %s, %s, %s)", [study, *tile])
        finally:
            idle.put(connection)

    with ExitStack() as stack:
        connections = [stack.enter_context(open_connection(session.url)) for _ in range(jobs)]
        for connection in connections:
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            idle.put(connection)
        try:
            Workers(jobs, session.progress).map("tiles", work, tiles)
        except BaseException:
            for connection in connections:
                connection.cancel_safe()
            raise
