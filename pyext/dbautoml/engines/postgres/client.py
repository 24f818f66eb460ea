"""The connection that `dbautoml.connect` returns for Postgres, and its rewriting of statements."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import psycopg
from psycopg.errors import Diagnostic

from dbautoml import messages
from dbautoml.engines.statements.calls import find_calls, mentions_us
from dbautoml.engines.statements.star import rewrite_rows
from dbautoml.engines.statements.tokens import Edit, Node, apply, parse, statements, text_of, tokens
from dbautoml.errors import AutoMLError

_PLACEHOLDER = re.compile(r"%%|%(?:\((\w+)\))?[sbt]")
_PREDICTION_TYPE = (
    "SELECT prediction_type FROM automl.tickets WHERE reference = $1 OR (name = $1 AND active)"
)


class PostgresConnection:
    """A psycopg connection that also takes `*` as a row. All else is the connection's own."""

    def __init__(self, connection: psycopg.Connection[Any], listener: messages.Listener | None):
        self.raw = connection
        adopt(connection, listener or messages.log)

    @classmethod
    def open(cls, url: str, listener: messages.Listener | None, options: Mapping[str, Any]) -> Self:
        return cls(psycopg.connect(url, **{"autocommit": True, **options}), listener)

    def execute(self, query: Any, parameters: Any = None, **options: Any) -> psycopg.Cursor[Any]:
        return self.raw.execute(query, parameters, **options)

    def executemany(self, query: str, parameters: Iterable[Any]) -> psycopg.Cursor[Any]:
        cursor = self.raw.cursor()
        cursor.executemany(query, parameters)
        return cursor

    def interrupt(self) -> None:
        self.raw.cancel_safe()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.raw, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.raw.__exit__(*exception)


class Cursor(psycopg.Cursor[Any]):
    """Takes DuckDB's `?` and `$1` as well as psycopg's `%s`, so that one statement suits both."""

    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        if isinstance(query, str):
            if params is None and mentions_us(query):
                *earlier, query = statements(query) or [query]
                for statement in earlier:
                    super().execute(rewrite(self.connection, statement, None), **options)
            query, order = _to_psycopg_style(query) if params else (query, None)
            params = _reordered(params, order)
            query = rewrite(self.connection, query, params)
        return super().execute(query, params, **options)

    def executemany(self, query: Any, params_seq: Iterable[Any], **options: Any) -> None:
        if isinstance(query, str):
            query, order = _to_psycopg_style(query)
            query = rewrite(self.connection, query, None)
            params_seq = (_reordered(params, order) for params in params_seq)
        super().executemany(query, params_seq, **options)


def _to_psycopg_style(sql: str) -> tuple[str, list[int | str] | None]:
    """The statement, and which of the given parameters each of its placeholders takes."""
    found = list(tokens(sql))
    marks = [token for token in found if token.kind == "parameter"]
    if not marks or any(each.key == "%" and _PLACEHOLDER.match(sql, each.start) for each in found):
        return sql, None
    edits = [Edit(mark.start, mark.end, "%s") for mark in marks]
    edits += [Edit(sign.start(), sign.end(), "%%") for sign in re.finditer("%", sql)]
    names = [mark.text[1:] or str(number) for number, mark in enumerate(marks, start=1)]
    return apply(sql, edits), [int(name) - 1 if name.isdecimal() else name for name in names]


def _reordered(parameters: Any, order: Sequence[int | str] | None) -> Any:
    if order is None:
        return parameters
    given = parameters if isinstance(parameters, Mapping) else range(len(parameters))
    if set(order) != set(given):
        message = (
            f"The statement's {len(set(order))} parameters do not match the {len(given)} given"
        )
        raise psycopg.ProgrammingError(message)
    return [parameters[key] for key in order]


def adopt(connection: psycopg.Connection[Any], listener: messages.Listener) -> None:
    """Makes a connection rewrite its statements and pass on its notices."""

    def relay(notice: Diagnostic) -> None:
        warning = notice.severity_nonlocalized == "WARNING"
        listener(messages.from_line(notice.message_primary or "", warning))

    connection.cursor_factory = Cursor
    connection.add_notice_handler(relay)


def rewrite(connection: psycopg.Connection[Any], sql: str, parameters: Any) -> str:
    """Spells out rows, and gives each prediction its target's own type, as on DuckDB."""
    if not mentions_us(sql):
        return sql

    def prediction_type(model: str) -> str | None:
        with psycopg.RawCursor(connection, row_factory=psycopg.rows.scalar_row) as cursor:
            return cursor.execute(_PREDICTION_TYPE, [model]).fetchone()

    try:
        sql = rewrite_rows(sql, lambda alias, *_: f"{alias}.*")
    except AutoMLError as error:
        raise psycopg.errors.lookup(error.sqlstate)(str(error)) from error
    return _cast_predictions(sql, parameters, prediction_type)


def _cast_predictions(sql: str, parameters: Any, type_of: Callable[[str], str | None]) -> str:
    edits = []
    for call in find_calls(parse(sql)):
        model = _constant(sql, (call.arguments() or {}).get("model", []), parameters)
        if (
            call.function.name == "automl_predict"
            and model
            and call.brackets.sibling(1).key != "::"
        ):
            kind = type_of(model)
            if kind not in (None, "text") and call.first.sibling(-1).key not in ("from", "lateral"):
                edits.append(Edit(call.brackets.end, call.brackets.end, f"::text::{kind} "))
    return apply(sql, edits)


def _constant(sql: str, nodes: Sequence[Node], parameters: Any) -> str | None:
    """The value of an argument that is a plain string or a placeholder, perhaps with a cast."""
    text = text_of(sql, nodes).partition("::")[0] if nodes and nodes[0].kind != "string" else ""
    if nodes and nodes[0].text.startswith("'") and (len(nodes) == 1 or nodes[1].key == "::"):
        return nodes[0].text[1:-1].replace("''", "'")
    if not parameters or not (mark := _PLACEHOLDER.fullmatch(text)):
        return None
    if isinstance(parameters, Mapping):
        value = parameters.get(mark[1])
    else:
        earlier = sum(each[0] != "%%" for each in _PLACEHOLDER.finditer(sql, 0, nodes[0].start))
        value = parameters[earlier] if earlier < len(parameters) else None
    return value if isinstance(value, str) else None
