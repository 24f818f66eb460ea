"""`dbautoml install` and `dbautoml uninstall`."""

from pathlib import Path
from typing import Annotated

import typer

from dbautoml.cli.terminal import command
from dbautoml.errors import InvalidArgument

_URL_HELP = "A superuser's postgresql:// URL, on this machine; or an owner's, without PL/Python."
OsUser = Annotated[
    str | None,
    typer.Option(help="Under sudo, connect as this system user, for peer authentication."),
]


def install(
    url: Annotated[str | None, typer.Argument(help=_URL_HELP)] = None,
    home: Annotated[
        Path | None,
        typer.Option(
            help="Where to build the Python environment. Default: beside the server's libraries."
        ),
    ] = None,
    os_user: OsUser = None,
    no_plpython: Annotated[
        bool,
        typer.Option("--no-plpython", help="For a managed server: plain SQL, served by workers."),
    ] = False,
    pg_config: Annotated[
        Path | None,
        typer.Option(help="In place of a URL, as in an image: only write this server's files."),
    ] = None,
) -> None:
    """Put the extension on the local Postgres server and create it in the database, or upgrade."""
    from dbautoml.engines.postgres import install as installer
    from dbautoml.engines.postgres.environment import installed_extras
    from dbautoml.engines.postgres.server import Server

    with command() as terminal:
        local: dict[str, object] = {"--home": home, "--os-user": os_user}
        if pg_config:
            _refuse_beside("--pg-config", {"a URL": url, "--no-plpython": no_plpython, **local})
            installer.install_files(pg_config, terminal.say)
        elif url is None:
            raise InvalidArgument("Give the database's URL, such as postgresql:///shop")
        elif no_plpython:
            from dbautoml.engines.postgres import managed

            _refuse_beside("--no-plpython", local)
            managed.install(url, terminal.say)
        else:
            installer.install(Server(url, os_user), home, terminal.say, installed_extras())


def uninstall(url: Annotated[str, typer.Argument(help=_URL_HELP)], os_user: OsUser = None) -> None:
    """Drop the extension, and its files once no database has it. Refuses while models exist."""
    from dbautoml.engines.postgres import install as installer
    from dbautoml.engines.postgres import managed
    from dbautoml.engines.postgres.server import Server

    with command() as terminal:
        server = Server(url, os_user)
        with server.connect() as connection:
            is_managed = managed.is_managed(connection)
        if is_managed:
            managed.uninstall(url, terminal.say)
        else:
            installer.uninstall(server, terminal.say)


def _refuse_beside(option: str, others: dict[str, object]) -> None:
    for name, value in others.items():
        if value:
            raise InvalidArgument(f"{option} does not go with {name}")
