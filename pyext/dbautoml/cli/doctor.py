"""`dbautoml doctor`."""

from typing import Annotated

import typer

from dbautoml.cli.install import OsUser
from dbautoml.cli.terminal import command, printable


def doctor(
    database: Annotated[
        str | None, typer.Argument(help="Also check this DuckDB file or postgresql:// URL.")
    ] = None,
    os_user: OsUser = None,
) -> None:
    """Check an installation, and say how to mend it. It changes nothing."""
    from dbautoml.engines.doctor import examine

    failed = False
    with command():
        for result in examine(database, os_user):
            print(printable(f"{result.state:<8}{result.subject}: {result.text}"), flush=True)
            if result.remedy:
                print(printable(f"{'':<8}{result.remedy}"))
            failed = failed or result.state == "FAILED"
    if failed:
        raise typer.Exit(1)
