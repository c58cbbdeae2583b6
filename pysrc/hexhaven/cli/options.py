"""Options that several commands take."""

from typing import Annotated

import typer

Database = Annotated[
    str | None,
    typer.Option(
        "--db", envvar="HEXHAVEN_DB", metavar="URL", help="A PostgreSQL database. Default: the embedded server."
    ),
]
