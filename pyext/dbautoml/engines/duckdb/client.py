"""The connection that `dbautoml.connect` returns for DuckDB."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import duckdb

from dbautoml.engines.duckdb import exports, rewriting
from dbautoml.engines.duckdb.registration import prepare_catalog, register
from dbautoml.engines.duckdb.rewriting import Rewriter, Statement
from dbautoml.engines.duckdb.scope import Scope
from dbautoml.engines.duckdb.session import DuckDBSession
from dbautoml.engines.statements.calls import mentions_us
from dbautoml.engines.statements.tokens import statements, tokens
from dbautoml.errors import AutoMLError, Cancelled, InvalidArgument
from dbautoml.messages import Listener
from dbautoml.quoting import identifier, literal

# A database named like the catalog's schema would make `automl.models` ambiguous.
_ALIAS = "automl_db"


class DuckDBConnection:
    """A DuckDB connection that also takes `*` as a row. All else is the connection's own."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        listener: Listener | None,
        database: str | None = None,
    ) -> None:
        self.raw = connection
        if database == _ALIAS:
            connection.execute(f"USE {_ALIAS}")
        self._link = register(connection, listener, database)
        self._has_unread_calls = False

    @classmethod
    def open(cls, database: str, listener: Listener | None, options: Mapping[str, Any]) -> Self:
        if Path(database).name.lower().partition(".")[0] != "automl":
            return cls._adopt(duckdb.connect(database, **options), listener, None)
        path = str(Path(database).absolute())
        connection = duckdb.connect(f":memory:{path}", config=options.get("config", {}))
        mode = " (READ_ONLY)" if options.get("read_only") else ""
        connection.execute(f"ATTACH IF NOT EXISTS {literal(path)} AS {_ALIAS}{mode}")
        return cls._adopt(connection, listener, _ALIAS)

    @classmethod
    def _adopt(
        cls, connection: duckdb.DuckDBPyConnection, listener: Listener | None, database: str | None
    ) -> Self:
        try:
            return cls(connection, listener, database)
        except BaseException:
            connection.close()  # A file whose catalog is refused must not stay locked.
            raise

    def execute(self, query: str, parameters: object = None) -> Self:
        scope = Scope.of_caller()
        with self._running(), _explaining_binding(query):
            self._execute(self._last_statement(query, parameters, scope), scope)
            self._has_unread_calls = rewriting.writes(query)
        return self

    def executemany(self, query: str, parameters: Iterable[object]) -> Self:
        scope = Scope.of_caller()
        with self._running():
            if not mentions_us(query):
                scope.run(self.raw.executemany, query, parameters)
                return self
            for each in parameters:
                self._execute(self._last_statement(query, each, scope), scope)
                self.raw.complete()
        return self

    def sql(self, query: str, *, alias: str = "", params: object = None) -> duckdb.DuckDBPyRelation:
        """A lazy relation, as in DuckDB, except that a call which writes runs now, and once."""
        scope = Scope.of_caller()
        with self._running(), _explaining_binding(query):
            sql, values = self._last_statement(query, params, scope)
            relation = scope.run(self.raw.sql, sql, alias=alias, params=values or None)
            if relation is not None and rewriting.writes(sql):
                return self.raw.from_arrow(relation.to_arrow_table())
            return relation

    query = sql

    def cursor(self) -> Self:
        """Another connection to the same database."""
        other = type(self)(self.raw.cursor(), self._link.listener, self._link.database)
        other._link.runner = self._link.runner  # Its jobs outlive it.
        return other

    duplicate = cursor

    def register(self, view_name: str, python_object: object) -> Self:
        with self._running():
            self.raw.register(view_name, python_object)
        return self

    def commit(self) -> Self:
        with self._running():
            self.raw.commit()
        return self

    def interrupt(self) -> None:
        self._has_unread_calls = False
        self._link.cancelled.set()
        self.raw.interrupt()

    def close(self) -> None:
        runner = self._link.runner
        try:
            self._finish_calls()
        finally:
            self._link.forget()
            if runner and runner.link is self._link:
                runner.stop()
            self.raw.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.raw, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Errors are DuckDB's own kinds, as its callers expect, with our wording."""
        link = self._link
        link.cancelled.clear()
        link.error = None
        try:
            self._finish_calls()
            yield
        except (AutoMLError, duckdb.Error) as caught:
            error = caught if isinstance(caught, AutoMLError) else link.error
            if error is None or error.message not in str(caught):
                raise
            cancelled = isinstance(error, Cancelled)
            kind = duckdb.InterruptException if cancelled else duckdb.InvalidInputException
            raise kind(str(error)) from error
        except BaseException:
            link.cancelled.set()  # Ctrl-C does not reach a UDF on another thread.
            link.interrupt_calls()
            raise
        finally:
            link.error = None

    def _finish_calls(self) -> None:
        """DuckDB runs a SELECT only as far as it is read, and until then refuses other work."""
        if self._has_unread_calls:
            self._has_unread_calls = False
            self.raw.complete()

    def _execute(self, statement: tuple[str, object], scope: Scope) -> None:
        first = next(tokens(statement[0]), None)
        if first and first.key == "import":
            self._import_database(statement[0])
            return
        self._link.bound = {}
        try:
            scope.run(self.raw.execute, *statement)
        finally:
            self._link.bound = None
        if first and first.key == "export":
            exports.mend_export(statement[0])

    def _import_database(self, sql: str) -> None:
        """An export holds a catalog of its own, for which our empty one makes way."""
        session = DuckDBSession(self.raw, self._link)
        if session.transaction_id() or session.catalog("FROM automl.stored_names LIMIT 1"):
            self.raw.execute(sql)
            return
        self.raw.execute(f"DROP SCHEMA {identifier(self._link.database, 'automl')} CASCADE")
        self._link.importing = True
        try:
            exports.run_import(self.raw, sql)
        finally:
            self._link.importing = False
            prepare_catalog(self._link)

    def _last_statement(self, script: str, parameters: object, scope: Scope) -> tuple[str, object]:
        """Runs all of a script but its last statement, and returns that one ready to run."""
        if not mentions_us(script) and not self._link.uncommitted:
            return script, parameters
        *earlier, last = statements(script) or [script]
        for sql in earlier:
            self._execute(self._rewrite(sql, None, scope), scope)
            self.raw.complete()
        return self._rewrite(last, parameters, scope)

    def _rewrite(self, sql: str, parameters: object, scope: Scope) -> tuple[str, object]:
        self._forget_ended_transaction()
        if not mentions_us(sql):
            return sql, parameters
        statement = Rewriter(self.raw, self._link, scope).rewrite(Statement.of(sql, parameters))
        return statement.sql, statement.parameters

    def _forget_ended_transaction(self) -> None:
        if state := self._link.uncommitted:
            try:
                current = DuckDBSession(self.raw, self._link).transaction_id()
            except duckdb.TransactionException:
                current = None
            if current != state.transaction:
                self._link.uncommitted = None


@contextmanager
def _explaining_binding(query: str) -> Iterator[None]:
    """DuckDB would blame the `from_json` by which `automl_predict` takes its target's type."""
    try:
        yield
    except duckdb.BinderException as error:
        keys = {token.key for token in tokens(query)}
        if "from_json" in str(error) and "automl_predict" in keys and "from_json" not in keys:
            raise InvalidArgument(
                "The model of automl_predict must be a constant or a parameter",
                "DuckDB needs its type to plan the query. Choose among models with CASE.",
            ) from error
        raise
