"""Puts the extension on a local Postgres server, and takes it off."""

import json
import os
import pwd
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from dbautoml import __version__
from dbautoml.engines.postgres import ddl
from dbautoml.engines.postgres.environment import Environment
from dbautoml.errors import InUse, SetupError

_OLDEST_SERVER, _OLDEST_PYTHON = 14, (3, 11)
_HOME_MARK = "# environment: "
_ASK_PYTHON = """
    CREATE FUNCTION pg_temp.python() RETURNS text LANGUAGE plpython3u AS $$
import json, sys
return json.dumps([sys.base_prefix, sys.version_info[:2]])
$$"""


@dataclass(frozen=True)
class Server:
    url: str
    # For peer authentication under sudo: the system user to connect as.
    os_user: str | None = None

    def connect(self, **options: Any) -> psycopg.Connection[Any]:
        own = os.geteuid()
        try:
            if self.os_user:
                os.seteuid(pwd.getpwnam(self.os_user).pw_uid)
            connection = psycopg.connect(self.url, autocommit=True, **options)
        except (KeyError, PermissionError):
            raise SetupError(f'Cannot act as the system user "{self.os_user}"') from None
        finally:
            os.seteuid(own)
        if connection.info.parameter_status("is_superuser") != "on":
            connection.close()
            raise SetupError("Installing or removing an extension takes a superuser")
        return connection


def install(server: Server, home: Path | None, say: Callable[[str], None]) -> None:
    with server.connect() as connection, _as_administrator():
        if connection.info.server_version < _OLDEST_SERVER * 10_000:
            raise SetupError(f"dbautoml needs Postgres {_OLDEST_SERVER} or later")
        folder = _folder(connection, "SHAREDIR") / "extension"
        _check_reachable(connection, folder, "The server is not on this machine")
        home = home or _installed_home(folder) or _folder(connection, "PKGLIBDIR") / "dbautoml"
        environment = _environment(connection, home.absolute())
        _claim(environment.home)
        _check_reachable(connection, environment.home, f"The server's user cannot read {home}")
        environment.build(say)
        (folder / f"automl--{__version__}.sql").write_text(
            ddl.extension_script(environment.boot), encoding="utf-8"
        )
        (folder / "automl.control").write_text(f"{ddl.CONTROL}{_HOME_MARK}{environment.home}\n")
        connection.execute("CREATE EXTENSION IF NOT EXISTS automl")
        connection.execute("SELECT automl.is_cached('')")  # The server can load what was built.
        say(f'Installed automl {__version__} in the database "{connection.info.dbname}".')


def uninstall(server: Server, say: Callable[[str], None]) -> None:
    with server.connect() as connection, _as_administrator():
        folder = _folder(connection, "SHAREDIR") / "extension"
        _check_reachable(connection, folder, "The server is not on this machine")
        if _has_extension(connection):
            _drop_extension(connection)
            say(f'Dropped the extension from the database "{connection.info.dbname}".')
        if others := list(_databases_with_extension(server, connection)):
            say(f"Its files stay, for the databases that still have it: {', '.join(others)}.")
            return
        if (home := _installed_home(folder)) and (home / "boot.py").exists():
            shutil.rmtree(home)
        for file in (*folder.glob("automl--*.sql"), *folder.glob("automl.control")):
            file.unlink()
        say("Removed its files from the server.")


def _drop_extension(connection: psycopg.Connection[Any]) -> None:
    with connection.transaction():
        connection.execute("LOCK automl.stored_names")
        names = connection.execute("SELECT name FROM automl.stored_names ORDER BY 1").fetchall()
        if names:
            listed = ", ".join(name for (name,) in names[:10])
            raise InUse(f"The database still has models: {listed}", "Drop them with automl_drop.")
        connection.execute("DROP EXTENSION automl")


def _has_extension(connection: psycopg.Connection[Any]) -> bool:
    return bool(
        connection.execute("SELECT 1 FROM pg_extension WHERE extname = 'automl'").fetchone()
    )


def _databases_with_extension(server: Server, connection: psycopg.Connection[Any]) -> Iterator[str]:
    for (name,) in connection.execute("SELECT datname FROM pg_database WHERE datallowconn"):
        with server.connect(dbname=name) as other:
            if _has_extension(other):
                yield name


@contextmanager
def _as_administrator() -> Iterator[None]:
    """Writes files that the server's user can read, and explains a refusal."""
    umask = os.umask(0o022)
    try:
        yield
    except PermissionError as error:
        hint = "Run the command with sudo, or as the owner of the server's files."
        raise SetupError(f"Cannot write {error.filename}", hint) from None
    finally:
        os.umask(umask)


def _folder(connection: psycopg.Connection[Any], name: str) -> Path:
    rows = connection.execute("SELECT setting FROM pg_config WHERE name = %s", [name]).fetchall()
    return Path(rows[0][0])


def _installed_home(folder: Path) -> Path | None:
    control = folder / "automl.control"
    home = control.read_text().partition(_HOME_MARK)[2].strip() if control.exists() else ""
    return Path(home) if home else None


def _claim(home: Path) -> None:
    """Uninstalling deletes this folder, so it must hold nothing else."""
    home.mkdir(parents=True, exist_ok=True)
    if any(home.iterdir()) and not (home / "boot.py").exists():
        raise SetupError(f"{home} is not empty", "Choose a new folder with --home.")
    (home / "boot.py").touch()


def _check_reachable(connection: psycopg.Connection[Any], folder: Path, complaint: str) -> None:
    """Whether the server sees a file that we write in this folder."""
    if folder.is_dir():
        with tempfile.NamedTemporaryFile(dir=folder) as file:
            try:
                connection.execute("SELECT pg_stat_file(%s)", [file.name])
                return
            except (psycopg.errors.UndefinedFile, psycopg.errors.InsufficientPrivilege):
                pass
    raise SetupError(complaint, "Run this beside the server, with a --home that it can read.")


def _environment(connection: psycopg.Connection[Any], home: Path) -> Environment:
    major = connection.info.server_version // 10_000
    if not connection.execute(
        "SELECT 1 FROM pg_available_extensions WHERE name = 'plpython3u'"
    ).fetchone():
        hint = f"On Debian or Ubuntu: apt install postgresql-plpython3-{major}"
        raise SetupError("The server has no PL/Python", hint)
    with connection.transaction(force_rollback=True):
        connection.execute("CREATE EXTENSION IF NOT EXISTS plpython3u")
        connection.execute(_ASK_PYTHON)
        prefix, numbers = json.loads(connection.execute("SELECT pg_temp.python()").fetchall()[0][0])
    version = "{}.{}".format(*numbers)
    if tuple(numbers) < _OLDEST_PYTHON:
        raise SetupError(f"The server's PL/Python is on Python {version}, and dbautoml needs 3.11")
    python = Path(prefix, "bin", f"python{version}")
    if not python.exists():
        raise SetupError(f"The server's Python has no interpreter at {python}", "Install it.")
    return Environment(home, python, version)
