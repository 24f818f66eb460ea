"""Checks a Postgres database, as far as the connecting role may look."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import psycopg

from dbautoml import __version__
from dbautoml.catalog import scripts
from dbautoml.engines.doctor import checks
from dbautoml.engines.doctor.checks import Concern, Result
from dbautoml.engines.failures import describe
from dbautoml.engines.postgres import managed, server
from dbautoml.engines.postgres.server import Server, value
from dbautoml.errors import SetupError
from dbautoml.session import Row

_INSTALL = "Run dbautoml install URL on the server's machine, with a superuser's URL."
_AVAILABLE = "SELECT default_version FROM pg_available_extensions WHERE name = 'automl'"
_OWNERLESS = """
    SELECT string_agg(DISTINCT name, ', ') FROM automl.stored_versions
    WHERE owner::oid NOT IN (SELECT oid FROM pg_roles)
"""
_SCHEMA = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'automl'"


def examine(url: str, os_user: str | None) -> Iterator[Result]:
    with ExitStack() as stack:
        database = _Database(Server(url, os_user), stack)
        for result in checks.until_one_fails(
            {"Server": database.connect, "Installation": database.installation}
        ):
            yield result
            if result.state == "FAILED":
                return
        yield checks.run("Catalog", database.catalog)
        if database.has_extension:
            steps = {"Python in the server": database.backend, "Models": database.models}
            yield from checks.until_one_fails(steps | {"Fitting": database.fitting})
        yield checks.run("Jobs", database.jobs)


class _Database:
    has_extension = False

    def __init__(self, administered: Server, stack: ExitStack) -> None:
        self._server, self._stack = administered, stack

    def _query(self, sql: str) -> list[Row]:
        cursor = self._connection.execute(sql.encode())
        return cursor.fetchall() if cursor.description else []

    def connect(self) -> str:
        self._connection = self._stack.enter_context(self._server.connect(connect_timeout=10))
        server.check_version(self._connection)
        version = self._connection.info.parameter_status("server_version")
        return f"Postgres {version}{', a standby' * server.is_standby(self._connection)}"

    def installation(self) -> str:
        if managed.is_managed(self._connection):
            return "plain SQL, with no PL/Python"
        created = server.extension_version(self._connection)
        available = value(self._connection, _AVAILABLE)
        if available is None:
            server.check_plpython(self._connection)
            raise SetupError("The server does not have the extension's files", _INSTALL)
        if created is None:
            hint = "As a superuser, run CREATE EXTENSION automl."
            raise SetupError("This database does not have the extension", hint)
        self.has_extension = True
        if created != available:
            raise SetupError(f"The database has {created}, and the server {available}", _INSTALL)
        if created.partition("+")[0] != __version__:
            hint = "Workers and clients should have the server's version."
            raise Concern(f"The extension is {created}, and this command {__version__}", hint)
        return f"the extension automl {created}"

    def catalog(self) -> str:
        if not value(self._connection, "SELECT has_table_privilege('automl.migrations', 'SELECT')"):
            raise Concern("Not checked", "Only the administrator and workers can read its tables.")
        scripts.require_current(server.stored_format(self._connection), "Run dbautoml install.")
        summary = checks.catalog_is_whole(self._query)
        if ownerless := value(self._connection, _OWNERLESS):
            hint = "Only a superuser can use them. Export and import them as another role."
            raise Concern(f"The owner of these models has been dropped: {ownerless}", hint)
        return summary

    def backend(self) -> str:
        try:
            self._query("SELECT automl.is_cached('')")
        except psycopg.Error as error:
            raise SetupError(f"It cannot load dbautoml: {describe(error)}", _INSTALL) from None
        return "loads dbautoml"

    def models(self) -> str:
        serve = "SELECT automl.serve(%s)"
        with self._trying():
            return checks.models_load(self._query, partial(value, self._connection, serve))

    def fitting(self) -> str:
        if value(self._connection, "SHOW transaction_read_only") == "on":
            return "not tried, since the server is read-only"
        with self._trying():
            return checks.fit_and_predict(self._query, f"doctor_{secrets.token_hex(4)}")

    @contextmanager
    def _trying(self) -> Iterator[None]:
        """Our functions are on the path, and whatever they write is undone."""
        with self._connection.transaction(force_rollback=True):
            self._query(f"SET LOCAL search_path = pg_catalog, {value(self._connection, _SCHEMA)}")
            self._query("SET LOCAL statement_timeout = '2 min'")
            yield

    def jobs(self) -> str:
        stuck = self._query("SELECT id, message FROM automl.jobs WHERE stage = 'no worker'")
        if stuck:
            raise Concern(f"{len(stuck):,} are waiting, from job {stuck[0][0]}", stuck[0][1])
        workers = value(self._connection, "SELECT count(*) FROM automl.workers")
        return f"none is stuck; workers connected: {workers}"
