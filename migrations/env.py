"""Runs Hexhaven's revisions: on a connection that is handed over, on `-x db=URL`, or offline as SQL."""

import psycopg
from alembic import context
from sqlalchemy import Connection

from hexhaven import migration
from hexhaven.errors import InvalidArgument


def run(connection: Connection | None) -> None:
    context.configure(connection, dialect_name="postgresql", version_table=migration.VERSION_TABLE)
    with context.begin_transaction():
        context.run_migrations()


if context.is_offline_mode() or "connection" in context.config.attributes:
    run(context.config.attributes.get("connection"))
elif url := context.get_x_argument(as_dictionary=True).get("db"):
    with psycopg.connect(url) as opened, migration.transaction(opened) as connection:
        run(connection)
else:
    raise InvalidArgument("no database is named: pass -x db=URL, or --sql to print the statements")
