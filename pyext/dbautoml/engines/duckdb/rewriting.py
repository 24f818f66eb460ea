"""What our DuckDB client does to a statement before DuckDB sees it.

It spells out rows, and makes the calls that need a session itself, on the caller's connection.
They then see temporary and uncommitted rows without copying them, join the caller's transaction,
and run exactly once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import duckdb

from dbautoml.engines.duckdb import files, session_udfs, tables, types
from dbautoml.engines.duckdb.link import Link
from dbautoml.engines.duckdb.scope import Scope
from dbautoml.engines.duckdb.session import DuckDBSession, name_parts
from dbautoml.engines.statements.calls import CLAUSES, Call, find_calls, mentions_us
from dbautoml.engines.statements.scope import FromItem, with_ctes
from dbautoml.engines.statements.star import rewrite_rows, row_sources
from dbautoml.engines.statements.tokens import Edit, Node, apply, parse, text_of, tokens
from dbautoml.errors import InvalidArgument
from dbautoml.quoting import identifier, unquote

_RUN_AT_ONCE = {"select", "from", "with", "values", "insert", "copy", "set", "("}
# Beside any of these, a call might run many times or never.
_CONDITIONAL = CLAUSES - {"select", "into", "set"} | {"case", "coalesce", "if", "ifnull", "try"}
_CONDITIONAL |= {"and", "or", "lambda"}


@dataclass(frozen=True)
class Statement:
    """SQL whose parameters are all named, so that any part of it can be run or removed."""

    sql: str
    values: Mapping[str, object]

    @classmethod
    def of(cls, sql: str, parameters: object) -> "Statement":
        marks = [token for token in tokens(sql) if token.kind == "parameter"]
        if isinstance(parameters, Mapping):
            values = {_key(str(name)): value for name, value in parameters.items()}
        elif isinstance(parameters, Sequence):
            values = {_key(str(at + 1)): value for at, value in enumerate(parameters)}
        else:
            return cls(sql, {})
        edits, highest = [], 0
        for mark in marks:
            name = str(highest + 1) if mark.text == "?" else mark.text[1:]
            highest = max(highest, int(name)) if name.isdecimal() else highest
            edits.append(Edit(mark.start, mark.end, f"${_key(name)} "))
        statement = cls(apply(sql, edits), values)
        wanted = {edit.text[1:-1] for edit in edits}
        if wanted != set(values):
            message = (
                f"The statement's {len(wanted)} parameters do not match the {len(values)} given"
            )
            raise InvalidArgument(message)
        return statement

    @property
    def parameters(self) -> dict[str, object]:
        used = {token.text[1:].lower() for token in tokens(self.sql) if token.kind == "parameter"}
        return {name: value for name, value in self.values.items() if name in used}

    def part(self, sql: str) -> "Statement":
        return Statement(sql, self.values)


def _key(name: str) -> str:
    return f"p{name}" if name.isdecimal() else name.lower()


@dataclass(frozen=True)
class Rewriter:
    connection: duckdb.DuckDBPyConnection
    link: Link
    scope: Scope

    def rewrite(self, statement: Statement) -> Statement:
        while call := next(filter(_can_make, find_calls(parse(statement.sql))), None):
            statement = self._replace_by_result(statement, call)
        statement = self._open_files(statement)
        return statement.part(rewrite_rows(statement.sql, partial(self._spell_row, statement)))

    def _open_files(self, statement: Statement) -> Statement:
        """A file whose rows are scored is read as it would be for a fit."""
        edits: dict[Node, Edit] = {}
        for item in row_sources(statement.sql):
            node = item.source[0]
            path = name_parts(node.text)[0] if node.kind == "string" else ""
            if node not in edits and files.is_text_file(path):
                rows = files.open_text_file(self.connection, path, self.link.listener)
                alias = "" if item.alias else f" AS {files.table_name(path)}"
                edits[node] = Edit(node.start, node.end, rows + alias)
        return statement.part(apply(statement.sql, edits.values()))

    def _replace_by_result(self, statement: Statement, call: Call) -> Statement:
        session = DuckDBSession(self.connection, self.link, self.scope)
        result = session_udfs.call(call.function, session, self._arguments(statement, call))
        name = f"automl_result_{len(statement.values)}"
        value = f"CAST(${name} AS {types.result_type(call.function)})"
        if call.function.columns:
            value = f"({tables.rows_sql(call.function, value)})"
        edits = [Edit(call.first.start, call.brackets.end, value), *call.keep_heading()]
        return Statement(apply(statement.sql, edits), {**statement.values, name: result})

    def _arguments(self, statement: Statement, call: Call) -> Sequence[object]:
        given = call.arguments() or {}
        texts = {name: text_of(statement.sql, nodes) for name, nodes in given.items()}
        # DuckDB would spell out a whole blob to name its column.
        casts = ", ".join(
            f"{types.cast_argument(each, texts.get(each.name, 'NULL'))} AS automl_{each.name}"
            for each in call.function.parameters
        )
        query = self.rewrite(statement.part(f"SELECT {casts}"))
        return self.scope.run(self.connection.execute, query.sql, query.parameters).fetchall()[0]

    def _spell_row(
        self, statement: Statement, alias: str, item: FromItem, neighbours: Sequence[FromItem]
    ) -> str:
        """An alias means its row, unless a column has the same name."""
        taken = {name.lower() for each in neighbours for name in self._columns(statement, each)}
        if unquote(alias, fold=False).lower() not in taken:
            return alias
        names = map(identifier, self._columns(statement, item))
        return f"struct_pack({', '.join(f'{name} := {alias}.{name}' for name in names)})"

    def _columns(self, statement: Statement, item: FromItem) -> list[str]:
        query = f"SELECT * FROM {text_of(statement.sql, item.nodes)}"
        probe = statement.part(with_ctes(statement.sql, item.source[0], query))
        try:
            return self.scope.run(
                self.connection.sql, probe.sql, params=probe.parameters or None
            ).columns
        except duckdb.Error:
            return []  # A lateral subquery, say. Any real fault shows when the statement runs.


def writes(sql: str) -> bool:
    return mentions_us(sql) and any(call.function.writes for call in find_calls(parse(sql)))


def _can_make(call: Call) -> bool:
    function, given = call.function, call.arguments()
    if function.takes_row or given is None:
        return False
    places = list(call.name.ancestry())
    root = places[-1].parent
    required = {parameter.name for parameter in function.parameters if parameter.required}
    if root is None or not required <= set(given) or not _runs_at_once(root):
        return False
    if with_ctes(root.text, call.name, ""):
        return False
    around = {node.key for place in places if place.parent for node in place.parent.children}
    is_constant = all(
        node.kind not in ("word", "quoted") or node.key == "null" for node in call.brackets.walk()
    )
    return not around & _CONDITIONAL or (is_constant and not function.writes)


def _runs_at_once(root: Node) -> bool:
    """Unlike EXPLAIN, PREPARE and the creation of a view or a macro."""
    keys = [node.key for node in root.children[:5]]
    return keys[0] in _RUN_AT_ONCE or (
        keys[0] == "create" and "table" in keys and "macro" not in keys
    )
