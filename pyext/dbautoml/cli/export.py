"""`dbautoml export`."""

from pathlib import Path
from typing import Annotated

import typer

from dbautoml.cli.terminal import Database, check_output, command, open_existing


def export(
    database: Database,
    model: Annotated[str, typer.Argument(help="A name, or name@version.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
) -> None:
    """Write a model as one ONNX file."""
    with command() as terminal, open_existing(database, terminal) as connection:
        check_output(output, database)
        ((blob,),) = connection.execute("SELECT automl_export($1)", [model]).fetchall()
        output.write_bytes(blob)
        terminal.say(f"Wrote {output} ({len(blob):,} bytes).")
