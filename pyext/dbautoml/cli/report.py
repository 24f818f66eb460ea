"""`dbautoml report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dbautoml.cli.terminal import Database, Terminal, check_output, command, open_existing

if TYPE_CHECKING:
    from dbautoml.cli.terminal import Connection


def report(
    database: Database,
    model: Annotated[str, typer.Argument(help="A name, or name@version.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The page to write.")] = Path(
        "report.html"
    ),
) -> None:
    """Write a model's report as one HTML file."""
    with command() as terminal, open_existing(database, terminal) as connection:
        check_output(output, database)
        write_report(connection, terminal, model, output)


def write_report(connection: "Connection", terminal: Terminal, model: str, output: Path) -> None:
    ((page,),) = connection.execute("SELECT automl_report($1)", [model]).fetchall()
    output.write_text(page, encoding="utf-8")
    terminal.say(f"Wrote the report to {output.absolute()}")
