"""A session on one DuckDB connection."""

import json
import re
import sys
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

import duckdb
import pyarrow as pa

from dbautoml.catalog import details, versions
from dbautoml.engines.duckdb import files, types
from dbautoml.engines.duckdb.link import Link, Uncommitted
from dbautoml.engines.duckdb.relations import Relations, database_of, no_such_table
from dbautoml.engines.duckdb.scope import Scope
from dbautoml.errors import SetupError, UnknownTable
from dbautoml.manifest import Manifest
from dbautoml.messages import Message
from dbautoml.quoting import identifier, literal, split_name
from dbautoml.session import (
    SCORED_TABLE_COMMENT,
    VIEW_COMMENT,
    Background,
    Dialect,
    Outputs,
    Relation,
    Row,
    Scan,
    ServedVersion,
    Source,
    SourceColumn,
)
from dbautoml.workflows.serving import CACHE

# DuckDB fails the second of two transactions that write one row, so ours take turns.
_CATALOG_WRITES = threading.RLock()
_VALUES_PER_BATCH = 2_000_000


class DuckDBSession:
    dialect: Dialect = "duckdb"
    python = sys.executable
    has_python = True
    job: Background | None = None

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, link: Link, scope: Scope | None = None
    ) -> None:
        self.started = time.monotonic()
        self._connection = connection
        self._link = link
        self._scope = scope or Scope()
        self._depth = 0
        self._changed: dict[str, set[str]] = {}

    @property
    def _relations(self) -> Relations:
        return Relations(self.query, self._link.database)

    def query(self, sql: str, *parameters: object) -> list[Row]:
        return self._scope.run(self._connection.execute, sql, parameters).fetchall()

    def catalog(self, sql: str, *parameters: object) -> list[Row]:
        if not self._link.has_catalog:
            return []
        schema = identifier(self._link.database, "automl")
        return self.query(re.sub(r"\bautoml(?=\.)", lambda _: schema, sql), *parameters)

    def user(self) -> str | None:
        return None

    def owns(self, owner: str | None) -> bool:
        return True

    def check_writable(self) -> None:
        if not self._link.writable:
            raise SetupError("The database is open read-only")

    def is_administrator(self) -> bool:
        return True

    def take_fit_slot(self, slots: int) -> bool:
        return True

    def job_settings(self) -> str:
        ((path, zone),) = self.query(
            "SELECT current_setting('search_path'), current_setting('TimeZone')"
        )
        return json.dumps({"search_path": path, "TimeZone": zone})

    def dispatch(self, job: int) -> None:
        if (runner := self._link.runner) is None:
            raise SetupError("The connection is closed")
        self.catalog("UPDATE automl.stored_jobs SET worker = $2 WHERE id = $1", job, runner.name)
        runner.wake()

    def can_wait(self) -> bool:
        return self.transaction_id() is None

    def transaction_id(self) -> int | None:
        """That of the caller's open transaction, if any."""
        first, second = (self.query("SELECT txid_current()")[0][0] for _ in range(2))
        return int(first) if first == second else None

    def atomic(self) -> AbstractContextManager[None]:
        return self._atomic()

    @contextmanager
    def _atomic(self) -> Iterator[None]:
        with _CATALOG_WRITES, self._transaction() as callers:
            yield
            if callers is not None and self._depth == 1:
                self._remember_uncommitted(callers)

    @contextmanager
    def _transaction(self) -> Iterator[int | None]:
        """Yields the id of the transaction that was open already, if one was."""
        opened = self.transaction_id()
        if opened is None:
            self._connection.begin()
        self._depth += 1
        try:
            yield opened
        except BaseException:
            # With no savepoints, half a write is undone by failing the caller's transaction.
            with suppress(duckdb.Error):
                self.query("ROLLBACK" if opened is None else "SELECT error('aborted')")
            raise
        finally:
            self._depth -= 1
        if opened is None:
            self._connection.commit()

    def _remember_uncommitted(self, transaction: int) -> None:
        state = self._link.uncommitted
        if state is None or state.transaction != transaction:
            state = self._link.uncommitted = Uncommitted(transaction)
        for name, added in self._changed.items():
            state.versions[name] = versions.history(self, name)
            for version in state.versions[name]:
                if version.ticket in added:
                    state.files |= self._files(version)

    def _files(self, version: ServedVersion) -> dict[tuple[str, str], bytes]:
        rows = self.catalog(
            "SELECT file FROM automl.stored_files WHERE name = $1 AND version = $2",
            *(version.name, version.version),
        )
        return {
            (version.ticket, file): details.read_file(self, version, file) or b""
            for (file,) in rows
        }

    def report(self, message: Message) -> None:
        self._link.listener(message)

    def poll(self) -> None:
        self._link.poll()

    def resolve(self, name: str) -> Source:
        parts = name_parts(name)
        sql = identifier(*parts)
        if self._relations.names_text_file(parts):
            sql = files.open_text_file(self._connection, ".".join(parts), self.report)
        try:
            described = self.query(f"DESCRIBE SELECT * FROM {sql}")
        except (duckdb.CatalogException, duckdb.IOException) as error:
            raise no_such_table(name, parts, error) from None
        columns = types.source_columns(row[:2] for row in described)
        own_name, identity = self._relations.identify(parts)
        lasting = self._relations.lasting_sql(parts, identity)
        return Source(own_name, identity, sql, columns, lasting)

    def count(self, source: Source, deadline: float) -> int:
        rows = 0
        for batch in self._stream(f"SELECT true FROM {source.sql}", 2**17):
            rows += len(batch)
            if time.monotonic() > deadline:
                break
        return rows

    def batches(self, source: Source, scan: Scan) -> Generator[pa.RecordBatch]:
        values = [_value(column, column == scan.labels) for column in scan.columns]
        if scan.labels:
            values.append(f"{_as_text(scan.labels)} AS automl_label")
        sql = f"SELECT {', '.join(values) or 'NULL AS automl_nothing'} FROM {source.sql}"
        if scan.share < 1:
            sql += f" USING SAMPLE {100 * scan.share:.12f} PERCENT (bernoulli, {int(scan.seed)})"
        return self._stream(sql, min(2**16, max(2048, _VALUES_PER_BATCH // (len(values) + 1))))

    def _stream(self, sql: str, rows: int) -> Generator[pa.RecordBatch]:
        relation = self._scope.run(self._connection.sql, sql)
        with self._scope.run(relation.to_arrow_reader, rows) as reader:
            for batch in reader:
                self.poll()
                yield batch

    def prediction_type(self, manifest: Manifest) -> str:
        return types.prediction_type(manifest)

    def changed(self, name: str, added: Sequence[str] = (), dropped: Sequence[str] = ()) -> None:
        self._changed.setdefault(name, set()).update(added)
        for ticket in dropped:
            CACHE.discard(ticket)

    def users_changed(self, name: str) -> None:
        pass

    def locate(self, name: str) -> Relation:
        return self._relations.locate(name)

    def view_definitions(self, name: str, owner: str | None) -> list[tuple[str, str]]:
        rows = self.query("SELECT view_name, sql FROM duckdb_views() WHERE NOT internal")
        return [(view, sql or "") for view, sql in rows]

    def write_scores(
        self, version: ServedVersion, source: Source, outputs: Outputs, destination: Relation
    ) -> int:
        query = self.live_query(version.reference, version, source, outputs)
        with self._transaction():
            ((rows,),) = self.query(_create("TABLE", destination, query))
            self.query(f"COMMENT ON TABLE {destination.sql} IS {literal(SCORED_TABLE_COMMENT)}")
        return int(rows)

    def name_in_view(self, source: Source, view: Relation) -> str | None:
        return self._relations.name_in_view(source, view)

    def write_view(self, destination: Relation, query: str, setup: Sequence[str] = ()) -> None:
        for statement in (*setup, _create("VIEW", destination, query)):
            self.query(statement)
        self.query(f"COMMENT ON VIEW {destination.sql} IS {literal(VIEW_COMMENT)}")
        self.query(f"FROM {destination.sql} LIMIT 0")  # Refuses a view that now reads itself.

    def live_timeline(
        self, model: str, version: ServedVersion, source: Source, future: Source | None
    ) -> str:
        plans = literal(future.sql) if future else "NULL"
        return f"automl_timeline({literal(model)}, {literal(source.sql)}, NULL, {plans})"

    def live_query(
        self, model: str, version: ServedVersion, source: Source, outputs: Outputs
    ) -> str:
        arguments = f"{literal(model)}, automl_source_row"
        values = ["*", f"automl_predict({arguments}) AS {identifier(outputs.prediction)}"]
        if outputs.probability:
            values.append(f"automl_probability({arguments}) AS {identifier(outputs.probability)}")
        values.append(f"automl_version({literal(model)}) AS {identifier(outputs.model_version)}")
        for extra in outputs.extras:
            call = f"{extra.function}({', '.join([arguments, *extra.arguments])})"
            values.append(f"{call} AS {identifier(extra.name)}")
        return f"SELECT {', '.join(values)} FROM {source.sql} AS automl_source_row"


def _create(kind: str, relation: Relation, query: str) -> str:
    temporary = "TEMP " if database_of(relation).lower() == "temp" else ""
    return f"CREATE OR REPLACE {temporary}{kind} {relation.sql} AS {query}"


def name_parts(name: str) -> tuple[str, ...]:
    """As `split_name`, but a path may stand in single quotes, as it does in FROM."""
    if match := re.fullmatch(r"\s*'((?:[^']|'')+)'\s*", name):
        return (match[1].replace("''", "'"),)
    if not name:
        raise UnknownTable('No such table: ""')
    return split_name(name, fold=False)


def _value(column: SourceColumn, is_label: bool) -> str:
    name = identifier(column.name)
    if column.family != "other":
        return name
    return f"{_as_text(column) if is_label else 'CAST(NULL AS BLOB)'} AS {name}"


def _as_text(column: SourceColumn) -> str:
    name = identifier(column.name)
    return f"CAST({f'to_json({name})' if column.family == 'other' else name} AS VARCHAR)"
