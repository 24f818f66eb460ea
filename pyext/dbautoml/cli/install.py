"""`dbautoml install` and `dbautoml uninstall`."""

from pathlib import Path
from typing import Annotated

import typer

from dbautoml.cli.terminal import command

Url = Annotated[str, typer.Argument(help="A superuser's postgresql:// URL, on this machine.")]
OsUser = Annotated[
    str | None,
    typer.Option(help="Under sudo, connect as this system user, for peer authentication."),
]


def install(
    url: Url,
    home: Annotated[
        Path | None,
        typer.Option(
            help="Where to build the Python environment. Default: beside the server's libraries."
        ),
    ] = None,
    os_user: OsUser = None,
) -> None:
    """Put the extension on the local Postgres server, and create it in the database."""
    from dbautoml.engines.postgres import install as installer

    with command() as terminal:
        installer.install(installer.Server(url, os_user), home, terminal.say)


def uninstall(url: Url, os_user: OsUser = None) -> None:
    """Drop the extension, and its files once no database has it. Refuses while models exist."""
    from dbautoml.engines.postgres import install as installer

    with command() as terminal:
        installer.uninstall(installer.Server(url, os_user), terminal.say)
