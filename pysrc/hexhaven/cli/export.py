"""The command that writes a study's results to files."""

from pathlib import Path
from typing import Annotated

import typer

from hexhaven.cli.imports import skip_data_frames
from hexhaven.cli.options import Database

commands = typer.Typer()


@commands.command()
def export(
    study: Annotated[str, typer.Argument(help="The study's name.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .gpkg, .parquet or .csv file. It is replaced.")],
    layer: Annotated[
        list[str] | None,
        typer.Option(help="A table or view of the study. A GeoPackage takes several, and by default has the maps."),
    ] = None,
    db: Database = None,
) -> None:
    """Write results as a GeoPackage with QGIS styles, as GeoParquet, or as CSV for a spreadsheet."""
    from hexhaven import exporting
    from hexhaven.cli.session import connect

    skip_data_frames()
    with connect(db) as session:
        written = exporting.export(session.connection, study, output, layer or [], session.progress)
    for name, rows in written.items():
        print(f"{name}: {rows:,} rows")
    print(f"Wrote {output}")
