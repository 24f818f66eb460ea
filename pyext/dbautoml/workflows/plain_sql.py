"""A model as SQL that needs no Python: automl_to_sql, and the view option that uses it."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from dbautoml.catalog import versions
from dbautoml.errors import InvalidArgument
from dbautoml.manifest import Manifest
from dbautoml.quoting import identifier, literal
from dbautoml.scoring import sql as writer
from dbautoml.scoring.sql import discreet
from dbautoml.scoring.values import match_columns
from dbautoml.session import (
    SQL_FUNCTION_PREFIX,
    Dialect,
    Family,
    Outputs,
    Session,
    Source,
    SourceColumn,
)
from dbautoml.workflows.distil import SqlReady, sql_ready
from dbautoml.workflows.inspecting import own_source
from dbautoml.workflows.outputs import outputs_for

_FAMILIES: Mapping[Family, writer.Family] = {
    "boolean": "boolean",
    "integer": "integer",
    "real": "float",
    "number": "float",
    "money": "decimal",
    "text": "text",
    "date": "moment",
    "timestamp": "moment",
    "timestamptz": "moment",
    "time": "duration",
    "interval": "duration",
}
_PORTABLE_TYPES = {"boolean": "boolean", "integer": "bigint", "float": "double precision"}


@dataclass(frozen=True)
class PlainSql:
    setup: tuple[str, ...]  # creates what the query calls, on Postgres
    query: str


def to_sql(session: Session, model: str, source: str | None, dialect: str | None) -> str:
    chosen = next(
        (each for each in get_args(Dialect) if each == (dialect or session.dialect)), None
    )
    if chosen is None:
        raise InvalidArgument(f'No such dialect: "{dialect}"', "Use 'duckdb' or 'postgres'.")
    version = versions.find(session, model)
    if version.task == "forecast":
        raise InvalidArgument(
            f"{version.reference} is a forecast, which scores no rows", "Use automl_forecast."
        )
    found = own_source(session, version) if source is None else session.resolve(source)
    if found is None:
        raise InvalidArgument(
            f"The source of {version.reference} is not here",
            "Name the table that the SQL should read, as the second argument.",
        )
    ready = sql_ready(session, version, found, seconds=None)
    manifest = ready.model.manifest
    label_type = ready.version.prediction_type if chosen == session.dialect else _portable(manifest)
    plain = write(ready, found, outputs_for(manifest, found, {}), chosen, label_type)
    return ";\n\n".join([*plain.setup, plain.query])


def _portable(manifest: Manifest) -> str:
    kind = "float" if manifest.task == "regression" else manifest.target_kind
    return _PORTABLE_TYPES.get(kind, "text")


def write(
    ready: SqlReady,
    source: Source,
    outputs: Outputs,
    dialect: Dialect,
    prediction_type: str,
    schema_sql: str | None = None,
) -> PlainSql:
    """With `schema_sql`, a Postgres function goes there, and its constants into a table."""
    usable = [column for column in source.columns if column.family != "other"]
    found = match_columns(ready.model.manifest.columns, [column.name for column in usable])
    used = [usable[at] for at in dict.fromkeys(found)]
    prefix = "" if dialect == "duckdb" else "automl_row."
    columns = {column.name: _sql_column(prefix, column) for column in used}

    def select(own: str, prediction: str, probability: str | None) -> str:
        values = [
            own,
            f"CAST({prediction} AS {prediction_type}) AS {identifier(outputs.prediction)}",
        ]
        if outputs.probability:
            values.append(f"{probability} AS {identifier(outputs.probability)}")
        reference = literal(ready.version.reference)
        values.append(f"CAST({reference} AS text) AS {identifier(outputs.model_version)}")
        return "SELECT " + ",\n       ".join(values)

    if dialect == "duckdb":
        model = writer.to_sql(ready.model, dialect, columns)
        own = ", ".join(identifier(column.name) for column in source.columns)
        heading = select(own, model.prediction, model.probability)
        return PlainSql((), f"{heading}\nFROM {model.subquery(source.sql)}")
    name, arguments = SQL_FUNCTION_PREFIX + secrets.token_hex(6), "features.*"
    setup: tuple[str, ...]
    if schema_sql is None:
        setup = (_function(name, writer.to_sql(ready.model, dialect, columns)),)
    else:
        name = f"{schema_sql}.{name}"
        model, constants = discreet.to_sql(ready.model, columns)
        table = f"CREATE TABLE {name} AS {constants}"
        setup = (table, _function(name, model, f"{discreet.CONSTANTS} {name}, "))
        arguments += f", (SELECT ROW({discreet.UNPACKED})::{name} FROM {name})"
    features = ", ".join(f"s.{identifier(column.name)}" for column in used)
    # As an aggregate it has one row, so Postgres skips the join where no output is wanted.
    query = (
        f"{select('s.*', 'scored.prediction', 'scored.probability')}\n"
        f"FROM {source.sql} s LEFT JOIN LATERAL (\n"
        "    SELECT min(p.prediction) AS prediction, min(p.probability) AS probability\n"
        f"    FROM (SELECT {features}) features, {name}({arguments}) p\n"
        ") scored ON true"
    )
    return PlainSql(setup, query)


def _function(name: str, model: writer.SqlModel, more_parameters: str = "") -> str:
    body = model.block(
        f"prediction := {model.prediction}; probability := {model.probability or 'NULL'};"
    )
    kind = "text" if model.probability else "float8"
    return (
        f"CREATE FUNCTION {name}(automl_row record, {more_parameters}"
        f"OUT prediction {kind}, OUT probability float8)\n"
        f"LANGUAGE plpgsql STABLE PARALLEL SAFE COST 1000 {discreet.SETTINGS}\n"
        f"AS {_dollar_quoted(body)}"
    )


def _dollar_quoted(text: str) -> str:
    tag = "model"
    while f"${tag}" in text:
        tag += "_"
    return f"${tag}$\n{text}\n${tag}$"


def _sql_column(prefix: str, column: SourceColumn) -> writer.SqlColumn:
    sql = prefix + identifier(column.name)
    if column.family == "money":
        sql = f"CAST({sql} AS numeric)"
    elif column.family in ("time", "timestamp"):
        # A model reads a time without its zone. And DuckDB misjudges the range of the epoch of a
        # TIMESTAMP_NS or its kin, and so would fold a test of that range to false.
        sql = f"CAST({sql} AS {column.family})"
    is_decimal = column.type.lower().startswith(("numeric", "decimal", "hugeint"))
    return writer.SqlColumn(sql, "decimal" if is_decimal else _FAMILIES[column.family])
