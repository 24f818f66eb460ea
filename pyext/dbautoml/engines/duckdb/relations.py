"""Names, looked up in DuckDB's own catalog as a connection's statements would find them."""

import os
import re
from collections.abc import Callable, Sequence

import duckdb

from dbautoml.engines.duckdb import files
from dbautoml.errors import UnknownTable
from dbautoml.quoting import identifier, split_name
from dbautoml.session import Relation, Row, Source

_RELATIONS = """
    SELECT * FROM (
        SELECT database_name, schema_name, table_name AS name, 'table', comment FROM duckdb_tables()
        UNION ALL
        SELECT database_name, schema_name, view_name, 'view', comment FROM duckdb_views()
    ) WHERE lower(name) = lower($1)
    ORDER BY database_name = 'temp' DESC, database_name = current_database() DESC,
             schema_name = current_schema() DESC, in_search_path(database_name, schema_name) DESC
"""


class Relations:
    def __init__(self, query: Callable[..., list[Row]], database: str) -> None:
        """`database` is the one that holds our catalog."""
        self._query, self._database = query, database

    def identify(self, parts: Sequence[str]) -> tuple[str, str]:
        """A source's own name and its identity."""
        if found := self._find(parts):
            database, schema, name, *_ = found[0]
            return name, self.identity(database, schema, name)
        path = ".".join(parts)
        if "." not in path:
            return path, self.identity("temp", "main", path)
        stem = os.path.basename(path).partition(".")[0] or path
        return stem, path if "://" in path else os.path.abspath(path)

    def _find(self, parts: Sequence[str]) -> list[Row]:
        given = [part.lower() for part in parts[:-1]]
        return [
            row
            for row in self._query(_RELATIONS, parts[-1])
            if given in ([], [row[0].lower()], [row[1].lower()], [row[0].lower(), row[1].lower()])
        ]

    def identity(self, database: str, schema: str, name: str) -> str:
        # The catalog's own database is named after its file, which may be renamed.
        return f"{schema}.{name}" if database == self._database else f"{database}.{schema}.{name}"

    def names_text_file(self, parts: Sequence[str]) -> bool:
        return files.is_text_file(".".join(parts)) and not self._find(parts)

    def lasting_sql(self, parts: Sequence[str], identity: str) -> str | None:
        if identity.startswith("temp.main."):
            return None
        for database, *place, _, _ in self._find(parts):
            return identifier(*place if database == self._database else (database, *place))
        return identifier(identity)

    def locate(self, name: str) -> Relation:
        *qualifiers, last = split_name(name, fold=False)
        ((database, schema),) = self._query("SELECT current_database(), current_schema()")
        if len(qualifiers) == 2:
            database, schema = qualifiers
        elif qualifiers and self._query(
            "FROM duckdb_databases() WHERE lower(database_name) = lower($1)", qualifiers[0]
        ):
            database, schema = qualifiers[0], "main"
        elif qualifiers:
            schema = qualifiers[0]
        absent = (database, schema, last, None, None)
        *parts, kind, comment = next(iter(self._find((database, schema, last))), absent)
        return Relation(
            identifier(*parts), identifier(*parts[:2]), self.identity(*parts), kind, comment
        )

    def name_in_view(self, source: Source, view: Relation) -> str | None:
        """A view looks in its own database for a name that has none."""
        parts = split_name(source.lasting_sql or "", fold=False)
        if self.names_text_file(parts):
            return source.sql
        if len(parts) == 2 and database_of(view) != self._database:
            return identifier(self._database, *parts)
        return source.lasting_sql


def database_of(relation: Relation) -> str:
    return split_name(relation.schema_sql, fold=False)[0]


def no_such_table(name: str, parts: Sequence[str], error: duckdb.Error) -> Exception:
    """DuckDB has worked out the nearest name, and may have ended the transaction."""
    text = str(error)
    if parts[-1].lower() not in text.lower().partition("\n")[0]:
        return error
    if isinstance(error, duckdb.IOException):
        return UnknownTable(f'No such file: "{name}"') if "No files found" in text else error
    hint = re.search(r'Did you mean "(?!pg_|duckdb_|sqlite_|system\.|pragma_).*"\?', text)
    return UnknownTable(f'No such table: "{name}"', hint[0] if hint else None)
