"""Commands that set up a server, or reach one."""

import os

import typer

from hexhaven.cli.options import Database

commands = typer.Typer()


@commands.command()
def url(db: Database = None) -> None:
    """Print the connection URL, starting the embedded server if it is needed."""
    from hexhaven.cli.session import url_for

    print(url_for(db))


@commands.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def psql(context: typer.Context, db: Database = None) -> None:
    """Open psql on the database. Further arguments go to psql."""
    from hexhaven.cli.session import url_for

    os.execvp("psql", ["psql", "--dbname", url_for(db), *context.args])
