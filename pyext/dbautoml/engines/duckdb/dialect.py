"""A SQLAlchemy dialect over our DuckDB client: `duckdb+dbautoml:///FILE`.

DuckDB reads Postgres's SQL, so this takes that dialect's compiler, and brings its own reflection.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import duckdb
from sqlalchemy import URL, Connection, exc, pool, types
from sqlalchemy.dialects.postgresql.base import PGCompiler, PGIdentifierPreparer, PGTypeCompiler
from sqlalchemy.engine.default import DefaultDialect

from dbautoml.engines.duckdb.client import DuckDBConnection
from dbautoml.engines.duckdb.types import family

_TYPES: dict[str, types.TypeEngine[Any]] = {
    "boolean": types.Boolean(),
    "integer": types.BigInteger(),
    "real": types.Float(),
    "number": types.Double(),
    "text": types.String(),
    "date": types.Date(),
    "timestamp": types.DateTime(),
    "timestamptz": types.DateTime(timezone=True),
    "time": types.Time(),
    "interval": types.Interval(),
    "UUID": types.Uuid(),
    "BLOB": types.LargeBinary(),
    "JSON": types.JSON(),
}
_IN_SCHEMA = "database_name = current_database() AND schema_name = coalesce($1, current_schema())"


class _Connection:
    """The DB-API's shape. A cursor of DuckDB's own would be another session."""

    def __init__(self, client: DuckDBConnection) -> None:
        self.client = client
        self.in_transaction = False
        self.autocommit = False

    def cursor(self) -> "_Cursor":
        return _Cursor(self)

    def begin(self) -> None:
        if not self.in_transaction and not self.autocommit:
            self.client.begin()
            self.in_transaction = True

    def commit(self) -> None:
        if self.in_transaction:
            self.in_transaction = False
            self.client.commit()

    def rollback(self) -> None:
        if self.in_transaction:
            self.in_transaction = False
            with suppress(duckdb.TransactionException):  # A statement may have ended it.
                self.client.rollback()

    def close(self) -> None:
        self.client.close()


class _Cursor:
    """Takes its rows at once, since the connection's next statement would end its result."""

    arraysize = 1

    def __init__(self, connection: _Connection) -> None:
        self._connection = connection
        self._rows: list[tuple[Any, ...]] = []
        self.description: list[tuple[Any, ...]] | None = None
        self.rowcount = -1

    def execute(self, sql: str, parameters: object = None) -> None:
        self._connection.begin()
        result = self._connection.client.execute(sql, parameters or None)
        self.rowcount = result.rowcount
        described = result.description
        self.description = [
            (name, str(kind), *rest) for name, kind, *rest in described or []
        ] or None
        self._rows = result.fetchall()[::-1] if described else []

    def executemany(self, sql: str, parameters: Sequence[object]) -> None:
        self._connection.begin()
        self._connection.client.executemany(sql, parameters)
        self.description = None

    def fetchone(self) -> tuple[Any, ...] | None:
        return self._rows.pop() if self._rows else None

    def fetchmany(self, size: int = 1) -> list[tuple[Any, ...]]:
        return [self._rows.pop() for _ in range(min(size, len(self._rows)))]

    def fetchall(self) -> list[tuple[Any, ...]]:
        return self.fetchmany(len(self._rows))

    def close(self) -> None:
        self._rows = []


class _TypeCompiler(PGTypeCompiler):
    def visit_FLOAT(self, type_: Any, **options: Any) -> str:
        return "DOUBLE"  # DuckDB's FLOAT, unlike Postgres's, has 32 bits.


class _Driver:
    paramstyle = "numeric_dollar"
    Error = duckdb.Error
    Binary = bytes


class DuckDBDialect(DefaultDialect):
    name = "duckdb"
    driver = "dbautoml"
    statement_compiler = PGCompiler
    type_compiler_cls = _TypeCompiler
    preparer = PGIdentifierPreparer
    supports_statement_cache = True
    supports_native_boolean = True
    supports_native_decimal = True
    supports_native_uuid = True
    supports_multivalues_insert = True
    supports_sequences = True
    supports_sane_rowcount = False
    supports_sane_multi_rowcount = False
    postfetch_lastrowid = False
    use_insertmanyvalues = use_insertmanyvalues_wo_returning = True
    insert_returning = update_returning = delete_returning = True
    _backslash_escapes = False
    _json_serializer = _json_deserializer = None

    @classmethod
    def import_dbapi(cls) -> Any:
        return _Driver

    @classmethod
    def get_pool_class(cls, url: URL) -> type[pool.Pool]:
        """Each new connection to memory would be another, empty database."""
        return pool.StaticPool if url.database in (None, "", ":memory:") else pool.QueuePool

    def create_connect_args(self, url: URL) -> Any:
        return [url.database or ":memory:"], {"config": dict(url.query)} if url.query else {}

    def connect(self, *arguments: Any, **options: Any) -> Any:
        return _Connection(
            DuckDBConnection.open(arguments[0], options.pop("listener", None), options)
        )

    def get_isolation_level_values(self, dbapi_conn: Any) -> Any:
        return ["REPEATABLE READ", "AUTOCOMMIT"]

    def get_isolation_level(self, dbapi_connection: Any) -> Any:
        return "AUTOCOMMIT" if dbapi_connection.autocommit else "REPEATABLE READ"

    def set_isolation_level(self, dbapi_connection: Any, level: str) -> None:
        dbapi_connection.autocommit = level == "AUTOCOMMIT"

    def _get_default_schema_name(self, connection: Connection) -> str:
        return "main"

    def get_schema_names(self, connection: Connection, **_: Any) -> list[str]:
        sql = "SELECT schema_name FROM duckdb_schemas() WHERE database_name = current_database()"
        return _names(connection, sql)

    def get_table_names(
        self, connection: Connection, schema: str | None = None, **_: Any
    ) -> list[str]:
        return _names(
            connection, f"SELECT table_name FROM duckdb_tables() WHERE {_IN_SCHEMA}", schema
        )

    def get_view_names(
        self, connection: Connection, schema: str | None = None, **_: Any
    ) -> list[str]:
        sql = f"SELECT view_name FROM duckdb_views() WHERE NOT internal AND {_IN_SCHEMA}"
        return _names(connection, sql, schema)

    def has_table(
        self, connection: Connection, table_name: str, schema: str | None = None, **_: Any
    ) -> bool:
        names = self.get_table_names(connection, schema) + self.get_view_names(connection, schema)
        return table_name.lower() in map(str.lower, names)

    def get_columns(
        self, connection: Connection, table_name: str, schema: str | None = None, **_: Any
    ) -> Any:
        if not self.has_table(connection, table_name, schema):
            raise exc.NoSuchTableError(table_name)
        quote = self.identifier_preparer.quote_identifier
        described = connection.exec_driver_sql(
            f"DESCRIBE {quote(schema or 'main')}.{quote(table_name)}"
        )
        return [_column(row._mapping) for row in described]

    def get_pk_constraint(
        self, connection: Connection, table_name: str, schema: str | None = None, **_: Any
    ) -> Any:
        sql = (
            "SELECT unnest(constraint_column_names) FROM duckdb_constraints() "
            f"WHERE {_IN_SCHEMA} AND table_name = $2 AND constraint_type = 'PRIMARY KEY'"
        )
        return {"constrained_columns": _names(connection, sql, schema, table_name), "name": None}

    def get_foreign_keys(self, *arguments: Any, **_: Any) -> Any:
        return []

    def get_indexes(self, *arguments: Any, **_: Any) -> Any:
        return []


def _names(connection: Connection, sql: str, *parameters: str | None) -> list[str]:
    return list(connection.exec_driver_sql(sql, parameters).scalars())


def _column(described: Mapping[Any, Any]) -> dict[str, object]:
    spelled = described["column_type"]
    kind = _TYPES.get(spelled) or _TYPES.get(family(spelled), types.NULLTYPE)
    if decimal := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", spelled):
        kind = types.Numeric(int(decimal[1]), int(decimal[2]))
    nullable, default = described["null"] == "YES", described["default"]
    return {
        "name": described["column_name"],
        "type": kind,
        "nullable": nullable,
        "default": default,
    }
