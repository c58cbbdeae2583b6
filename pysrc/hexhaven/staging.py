"""Staging a large study's tiles from the client, on connections of their own."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue
from typing import Any

import psycopg
from psycopg.errors import SerializationFailure, UniqueViolation

from hexhaven.jobs import Workers

Tile = tuple[Any, ...]  # a row of hexhaven._outstanding_tiles

_CANCEL_INTERVAL_S = 0.1


def open_connection(url: str) -> psycopg.Connection:
    connection = psycopg.connect(url, autocommit=True, application_name="hexhaven")
    # If this process is killed, the server stops its work and frees the study's lock.
    connection.execute("SET client_connection_check_interval = '1s'")
    return connection


@contextmanager
def snapshot(connection: psycopg.Connection) -> Iterator[None]:
    """One tile's transaction. If another build gets there first it is dropped, since the refresh makes up any lack."""
    connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    with suppress(UniqueViolation, SerializationFailure), connection.transaction():
        yield


def stage(url: str, study: str, tiles: Sequence[Tile], workers: Workers) -> None:
    """With a connection for each of the workers' threads."""
    idle: SimpleQueue[psycopg.Connection] = SimpleQueue()

    def work(tile: Tile) -> None:
        connection = idle.get()
        try:
            with snapshot(connection):
                connection.execute("SELECT hexhaven._stage_tile(%s, %s, %s, %s)", [study, *tile])
        finally:
            idle.put(connection)

    with ExitStack() as stack:
        connections = [stack.enter_context(open_connection(url)) for _ in range(workers.threads)]
        for connection in connections:
            idle.put(connection)
        try:
            workers.map("tiles", work, tiles)
        finally:
            while idle.qsize() < len(connections):
                for connection in connections:
                    connection.cancel_safe()
                time.sleep(_CANCEL_INTERVAL_S)
