"""Puts the extension on a local Postgres server, upgrades it, and takes it off."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

from dbautoml.catalog import scripts
from dbautoml.engines.postgres import environment, extension
from dbautoml.engines.postgres import server as asking
from dbautoml.engines.postgres.environment import Environment
from dbautoml.engines.postgres.extension import Extension
from dbautoml.engines.postgres.server import Connection, Server
from dbautoml.errors import InUse, SetupError

Say = Callable[[str], None]

_UPDATE_SECONDS = 120


def install(server: Server, home: Path | None, say: Say, extras: Collection[str]) -> None:
    """The server's databases share one environment, so all that have the extension are updated."""
    with server.connect_as_superuser() as connection, _as_administrator():
        asking.check_version(connection)
        folder = _extension_folder(connection)
        in_use = _versions_in_use(server, connection)
        home = home or extension.installed_home(folder)
        home = (home or asking.folder(connection, "PKGLIBDIR") / "dbautoml").absolute()
        python = Environment(home, *asking.interpreter(connection))
        python.claim()
        _check_reachable(connection, home, f"The server's user cannot read {home}")
        python.build(say, extras)
        files = Extension(python.boot)
        files.write(folder, in_use.values())
        if asking.is_standby(connection):
            _check_standby(files, in_use, say)
            return
        for database in (name for name, version in in_use.items() if version != files.version):
            with server.connect(dbname=database) as other:
                _update(other, say)
        connection.execute("RESET search_path")  # It chooses the schema of our functions.
        connection.execute("CREATE EXTENSION IF NOT EXISTS automl")
        connection.execute("SELECT automl.is_cached('')")  # The server can load what was built.
        say(f'Installed automl {files.version} in the database "{connection.info.dbname}".')


def install_files(pg_config: Path, say: Say) -> None:
    """For a server that is not running, as in an image: it is to load this very environment."""
    asked = subprocess.run([pg_config, "--sharedir"], capture_output=True, text=True, check=False)
    folder = Path(asked.stdout.strip(), "extension")
    if not (folder / "plpython3u.control").exists():
        raise SetupError(f"{pg_config} names no server with PL/Python")
    with _as_administrator():
        python = environment.running()
        python.build(say)
        files = Extension(python.boot)
        files.write(folder, ())
    say(f"Wrote automl {files.version} to {folder}.")


def uninstall(server: Server, say: Say) -> None:
    with server.connect_as_superuser() as connection, _as_administrator():
        folder = _extension_folder(connection)
        if asking.extension_version(connection):
            with connection.transaction():
                asking.refuse_while_models(connection, "automl_drop")
                connection.execute("DROP EXTENSION automl")
            say(f'Dropped the extension from the database "{connection.info.dbname}".')
        if others := [each.info.dbname for each in server.databases_with_extension(connection)]:
            say(f"Its files stay, for the databases that still have it: {', '.join(others)}.")
            return
        if home := extension.installed_home(folder):
            environment.remove(home)
        extension.remove(folder)
        say("Removed its files from the server.")


def _versions_in_use(server: Server, connection: Connection) -> dict[str, str]:
    """By database. Refuses, before anything has changed, a catalog that this code cannot read."""
    versions = {}
    for each in server.databases_with_extension(connection):
        try:
            scripts.refuse_newer(asking.stored_format(each))
        except SetupError as error:
            message = f'In the database "{each.info.dbname}": {error.message}'
            raise SetupError(message, error.hint) from None
        versions[each.info.dbname] = str(asking.extension_version(each))
    return versions


def _check_standby(files: Extension, in_use: dict[str, str], say: Say) -> None:
    """Its SQL comes from the primary, and names the folder of the primary's environment."""
    if other := set(in_use.values()) - {files.version}:
        raise SetupError(
            f"This standby's files are now of {files.version}, and its primary has {min(other)}",
            "Install the same dbautoml, with the same --home, on both.",
        )
    say(f"Installed the files of automl {files.version} on this standby.")


def _update(connection: Connection, say: Say) -> None:
    """Predictions queue behind a waiting update, so it waits briefly, and tries again."""
    database = connection.info.dbname
    connection.execute("SET lock_timeout = '500 ms'")
    give_up = time.monotonic() + _UPDATE_SECONDS
    while time.monotonic() < give_up:
        try:
            connection.execute("ALTER EXTENSION automl UPDATE")
        except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
            time.sleep(2)
        else:
            say(f'Updated the extension in the database "{database}".')
            return
    raise InUse(
        f'A long transaction in the database "{database}" keeps the catalog from being updated',
        "Run this command again when it has ended.",
    )


@contextmanager
def _as_administrator() -> Iterator[None]:
    """Writes files that the server's user can read, and explains a refusal."""
    umask = os.umask(0o022)
    try:
        yield
    except PermissionError as error:
        hint = "Run the command with sudo, or as the owner of the server's files."
        raise SetupError(f"Cannot write in {Path(error.filename).parent}", hint) from None
    finally:
        os.umask(umask)


def _extension_folder(connection: Connection) -> Path:
    folder = asking.folder(connection, "SHAREDIR") / "extension"
    _check_reachable(connection, folder, "The server is not on this machine")
    return folder


def _check_reachable(connection: Connection, folder: Path, complaint: str) -> None:
    """Whether the server sees a file that we write in this folder."""
    if folder.is_dir():
        with tempfile.NamedTemporaryFile(dir=folder) as file:
            try:
                connection.execute("SELECT pg_stat_file(%s)", [file.name])
                return
            except (psycopg.errors.UndefinedFile, psycopg.errors.InsufficientPrivilege):
                pass
    raise SetupError(complaint, "Run this beside the server, with a --home that it can read.")
