"""The main job, on a study file or on the synthetic city."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from hexhaven.cli.options import Database, Replace, StudyPath

commands = typer.Typer()


@commands.command()
def run(
    study_file: StudyPath,
    method: Annotated[str, typer.Option(help="The shelter model: best, vgae_rf, boosting or packaged.")] = "best",
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Seeds the training of both models.")] = 0,
    replace: Replace = False,
    db: Database = None,
) -> None:
    """Load a study, build its features, train, score, assess each event and plan. Only what changed is redone."""
    from hexhaven.cli import pipeline, summary
    from hexhaven.cli.session import connect
    from hexhaven.ingest.study_file import read

    checked = read(study_file)
    with connect(db) as session:
        outcome = pipeline.run(session, checked, method, seed, replace)
        print("\n".join(summary.lines(session.connection, checked, outcome)))


@commands.command()
def demo(
    files: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the city's files in this new folder.")] = None,
    db: Database = None,
) -> None:
    """Run on a generated city with an earthquake. All of it is synthetic."""
    from hexhaven import synthetic
    from hexhaven.errors import AlreadyExists

    if files and files.exists() and any(files.iterdir()):
        raise AlreadyExists(f'folder "{files}" is not empty', hint="Name a new one.")
    with tempfile.TemporaryDirectory() as scratch:
        run(synthetic.write_city(files or Path(scratch)), db=db)
