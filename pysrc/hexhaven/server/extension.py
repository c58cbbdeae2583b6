"""Creates or upgrades the extension in a database whose server has the files."""

import sys

import psycopg

from hexhaven import __version__


def installed_digest(connection: psycopg.Connection) -> str | None:
    if not connection.execute("SELECT 1 FROM pg_extension WHERE extname = 'hexhaven'").fetchone():
        return None
    [(digest,)] = connection.execute("SELECT hexhaven._build()")
    return str(digest)


def install(connection: psycopg.Connection, digest: str) -> None:
    """Leave the database with the build that has this digest."""
    found = installed_digest(connection)
    if found == digest:
        return
    with connection.transaction():
        if found is None:
            connection.execute("CREATE EXTENSION hexhaven CASCADE")
        else:
            connection.execute("ALTER EXTENSION hexhaven UPDATE TO 'ANY'")
            connection.execute(f"ALTER EXTENSION hexhaven UPDATE TO '{__version__}'")


def compile_kernels(connection: psycopg.Connection) -> None:
    print("Compiling the kernels, once", file=sys.stderr)
    connection.execute("SELECT hexhaven._compile_kernels()")
