"""Connects to a server as its administrator, and asks what it has."""

import json
import os
import pwd
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from dbautoml.errors import InUse, SetupError

Connection = psycopg.Connection[Any]

_OLDEST_SERVER, _OLDEST_PYTHON = 14, (3, 11)
_ASK_PYTHON = """DO $$
import json, sys
answer = json.dumps([sys.base_prefix, sys.version_info[:2]])
plpy.prepare("SELECT set_config('automl.python', $1, true)", ["text"]).execute([answer])
$$ LANGUAGE """


@dataclass(frozen=True)
class Server:
    url: str
    # For peer authentication under sudo: the system user to connect as.
    os_user: str | None = None

    def connect(self, **options: Any) -> Connection:
        own = os.geteuid()
        try:
            if self.os_user:
                os.seteuid(pwd.getpwnam(self.os_user).pw_uid)
            connection = psycopg.connect(self.url, autocommit=True, **options)
        except (KeyError, PermissionError):
            raise SetupError(f'Cannot act as the system user "{self.os_user}"') from None
        finally:
            os.seteuid(own)
        # A database's owner can set a path that puts functions of theirs before the system's.
        connection.execute("SET search_path = pg_catalog, pg_temp")
        return connection

    def connect_as_superuser(self) -> Connection:
        connection = self.connect()
        if not is_superuser(connection):
            connection.close()
            raise SetupError(
                "Installing or removing an extension takes a superuser",
                "Where you have none, use --no-plpython.",
            )
        return connection

    def databases_with_extension(self, connection: Connection) -> Iterator[Connection]:
        """A connection to each in turn."""
        # A limit of -2 marks a database whose DROP was interrupted.
        listed = "SELECT datname FROM pg_database WHERE datallowconn AND datconnlimit <> -2"
        for (name,) in connection.execute(f"{listed} ORDER BY 1"):
            with self.connect(dbname=name) as other:
                if extension_version(other):
                    yield other


def value(connection: Connection, sql: str, *parameters: object) -> Any:
    """The first value of the first row, if there is one."""
    row = connection.execute(sql, parameters or None).fetchone()
    return row[0] if row else None


def is_superuser(connection: Connection) -> bool:
    return connection.info.parameter_status("is_superuser") == "on"


def is_standby(connection: Connection) -> bool:
    return bool(value(connection, "SELECT pg_is_in_recovery()"))


def extension_version(connection: Connection) -> str | None:
    version: str | None = value(
        connection, "SELECT extversion FROM pg_extension WHERE extname = 'automl'"
    )
    return version


def stored_format(connection: Connection) -> int:
    return int(value(connection, "SELECT coalesce(max(number), 0) FROM automl.migrations"))


def folder(connection: Connection, name: str) -> Path:
    return Path(value(connection, "SELECT setting FROM pg_config WHERE name = %s", name))


def check_version(connection: Connection) -> None:
    if connection.info.server_version < _OLDEST_SERVER * 10_000:
        raise SetupError(f"dbautoml needs Postgres {_OLDEST_SERVER} or later")


def refuse_while_models(connection: Connection, dropper: str) -> None:
    """Call it in a transaction, until whose end no model can be added."""
    connection.execute("LOCK automl.stored_names")
    listed = connection.execute("SELECT name FROM automl.stored_names ORDER BY 1 LIMIT 10")
    if names := ", ".join(name for (name,) in listed):
        raise InUse(f"The database still has models: {names}", f"Drop them with {dropper}.")


def check_plpython(connection: Connection) -> None:
    if not value(connection, "SELECT true FROM pg_available_extensions WHERE name = 'plpython3u'"):
        major = connection.info.server_version // 10_000
        raise SetupError(
            "The server has no PL/Python",
            f"On Debian or Ubuntu: apt install postgresql-plpython3-{major}. "
            "On a managed server: dbautoml install --no-plpython.",
        )


def interpreter(connection: Connection) -> tuple[Path, str]:
    """The program and the version, such as 3.11, of the Python that PL/Python is built on."""
    check_plpython(connection)
    with connection.transaction(force_rollback=True):
        if not is_standby(connection):
            connection.execute("CREATE EXTENSION IF NOT EXISTS plpython3u")
            connection.execute(_ASK_PYTHON + "plpython3u")
        elif extension_version(connection):
            connection.execute(_ASK_PYTHON + "automl_python")
        else:
            raise SetupError("This server is a standby", "Install on its primary first.")
        prefix, numbers = json.loads(value(connection, "SHOW automl.python"))
    version = "{}.{}".format(*numbers)
    if tuple(numbers) < _OLDEST_PYTHON:
        raise SetupError(f"The server's PL/Python is on Python {version}, and dbautoml needs 3.11")
    python = Path(prefix, "bin", f"python{version}")
    if not python.exists():
        raise SetupError(f"The server's Python has no interpreter at {python}", "Install it.")
    return python, version
