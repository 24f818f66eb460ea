"""DuckDB's types, in our terms."""

import re
from collections.abc import Iterable

import pyarrow as pa

from dbautoml.declare import Field, SqlFunction
from dbautoml.manifest import Manifest
from dbautoml.quoting import identifier
from dbautoml.session import Family, SourceColumn

_FAMILIES: dict[Family, str] = {
    "boolean": "BOOLEAN",
    "integer": "U?(TINY|SMALL|BIG)INT|U?INTEGER",
    "real": "FLOAT",
    "number": r"DOUBLE|DECIMAL\(\d+, ?\d+\)|HUGEINT",
    "text": r"VARCHAR|UUID|ENUM\('(?:[^']|'')*'(?:, '(?:[^']|'')*')*\)",
    "date": "DATE",
    "timestamp": "TIMESTAMP(_S|_MS|_NS)?",
    "timestamptz": "TIMESTAMP WITH TIME ZONE",
    "time": "TIME(_NS| WITH TIME ZONE)?",
    "interval": "INTERVAL",
}
_BY_KIND = {"boolean": "BOOLEAN", "integer": "BIGINT", "float": "DOUBLE", "text": "VARCHAR"}
_ARROW_TYPES = {"DOUBLE": pa.float64(), "BIGINT": pa.int64(), "BOOLEAN": pa.bool_()}
_SPELLINGS = {"text": "VARCHAR", "bytea": "BLOB", "double precision": "DOUBLE"}


def family(sql_type: str) -> Family:
    matches = (name for name, pattern in _FAMILIES.items() if re.fullmatch(pattern, sql_type))
    return next(matches, "other")


def source_columns(described: Iterable[tuple[str, object]]) -> tuple[SourceColumn, ...]:
    return tuple(SourceColumn(name, str(kind), family(str(kind))) for name, kind in described)


def prediction_type(manifest: Manifest) -> str:
    if manifest.task == "regression":
        return "DOUBLE"
    if manifest.task == "multilabel":
        item = manifest.target_type.upper().removesuffix("[]")
        return f"{item if family(item) in ('integer', 'boolean') else 'VARCHAR'}[]"
    # The patterns match whole types only, so nothing else in a manifest reaches a statement.
    if family(manifest.target_type) != "other":
        return manifest.target_type
    spelled = manifest.target_type.upper()
    return spelled if family(spelled) != "other" else _BY_KIND[manifest.target_kind]


def spell(field: Field) -> str:
    return _SPELLINGS.get(field.sql_type, field.sql_type.upper())


def result_type(function: SqlFunction) -> str:
    """A table function's UDF returns all its rows as one list, or as one blob of Arrow."""
    if not function.columns:
        return spell(function.returns)
    return "BLOB" if function.returns_arrow else rows_type(function)


def rows_type(function: SqlFunction) -> str:
    columns = (f"{identifier(column.name)} {spell(column)}" for column in function.columns)
    return f"STRUCT({', '.join(columns)})[]"


def arrow_type(sql_type: str) -> pa.DataType:
    return _ARROW_TYPES.get(sql_type, pa.string())


def argument_type(parameter: Field) -> str:
    """JSON arrives as text, so that a mistake in it gets our message."""
    return "VARCHAR" if parameter.sql_type == "json" else spell(parameter)


def cast_argument(parameter: Field, sql: str) -> str:
    """Also takes a struct, such as {'seed': 1}, for JSON."""
    cast = f"CAST({sql} AS {argument_type(parameter)})"
    if parameter.sql_type != "json":
        return cast
    is_object = f"regexp_matches(typeof({sql}), '^(STRUCT|MAP)')"
    return f"CASE WHEN {is_object} THEN CAST(to_json({sql}) AS VARCHAR) ELSE {cast} END"
