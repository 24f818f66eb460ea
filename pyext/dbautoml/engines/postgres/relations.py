"""Names and types, looked up in Postgres's own catalog as the caller."""

import re
from typing import Literal

from dbautoml.engines.postgres import caller
from dbautoml.errors import InvalidArgument, UnknownTable, nearest
from dbautoml.manifest import Manifest
from dbautoml.quoting import identifier, split_name
from dbautoml.session import Family, Relation, Source, SourceColumn

_MAX_NAME_BYTES = 63
_FAMILIES: dict[str, Family] = {
    "boolean": "boolean",
    "smallint": "integer",
    "integer": "integer",
    "bigint": "integer",
    "real": "real",
    "double precision": "number",
    "numeric": "number",
    "money": "money",
    "date": "date",
    "timestamp without time zone": "timestamp",
    "timestamp with time zone": "timestamptz",
    "time without time zone": "time",
    "time with time zone": "time",
    "interval": "interval",
    "uuid": "text",
    "macaddr": "text",
    "macaddr8": "text",
    '"char"': "text",
}
_TEXT_CATEGORIES = "SEIV"  # strings, enums, network addresses and bit strings
_KINDS: dict[str, Literal["table", "view"]] = {"r": "table", "v": "view"}
# Those that a prediction has a cast to, besides text[].
_ARRAYS = ("character varying[]", "smallint[]", "integer[]", "bigint[]")
_BY_KIND = {"boolean": "boolean", "integer": "bigint", "float": "double precision", "text": "text"}

_RELATION = """
    SELECT c.oid::int8, n.nspname::text, c.relname::text, c.relkind::text,
           CASE WHEN pg_catalog.pg_has_role(c.relowner, 'USAGE')
                THEN pg_catalog.obj_description(c.oid, 'pg_class') END
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = pg_catalog.to_regclass($1)::oid
"""
# A domain counts as the type beneath it.
_COLUMNS = """
    WITH RECURSIVE columns AS (
        SELECT attnum, attname, atttypid AS type FROM pg_catalog.pg_attribute
        WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, attname, typbasetype
        FROM columns JOIN pg_catalog.pg_type t ON t.oid = type WHERE typtype = 'd'
    )
    SELECT attname::text, pg_catalog.format_type(type, NULL), typcategory::text
    FROM columns JOIN pg_catalog.pg_type t ON t.oid = type WHERE typtype <> 'd' ORDER BY attnum
"""
_VISIBLE = """
    SELECT relname::text FROM pg_catalog.pg_class
    WHERE relkind IN ('r', 'v', 'm', 'p', 'f') AND pg_catalog.pg_table_is_visible(oid)
      AND relnamespace <> 'pg_catalog'::regnamespace
"""


def resolve(name: str) -> Source:
    parts = split_name(name, fold=True)
    found = caller.query(_RELATION, [identifier(*parts)]) if name else []
    if not found or found[0][3] not in "rvmpf":
        hint = nearest(parts[-1], (known for (known,) in caller.query(_VISIBLE)))
        raise UnknownTable(f'No such table: "{name}"', hint)
    oid, schema, own_name, *_ = found[0]
    sql = identifier(schema, own_name)
    caller.execute(f"SELECT FROM {sql} LIMIT 0")  # Refuses a role with no right to it.
    columns = tuple(
        SourceColumn(column, kind, _family(kind, category))
        for column, kind, category in caller.query(_COLUMNS, [oid])
    )
    lasting = None if schema.startswith("pg_temp_") else sql
    return Source(own_name, _identity(schema, own_name), sql, columns, lasting)


def _family(sql_type: str, category: str) -> Family:
    is_text = category in _TEXT_CATEGORIES or sql_type == "automl.prediction"
    return _FAMILIES.get(sql_type, "text" if is_text else "other")


def _identity(schema: str, name: str) -> str:
    return f"{re.sub(r'^pg_temp_[0-9]+$', 'pg_temp', schema)}.{name}"


def locate(name: str) -> Relation:
    *qualifiers, last = split_name(name, fold=True)
    if len(last.encode()) > _MAX_NAME_BYTES:
        raise InvalidArgument(f'The name "{last}" is longer than {_MAX_NAME_BYTES} bytes')
    schema = qualifiers[-1] if qualifiers else caller.query("SELECT current_schema::text")[0][0]
    if schema is None:
        raise InvalidArgument(f'No schema on the search path can hold "{last}"', "Name a schema.")
    sql, identity = identifier(*qualifiers[:-1], schema, last), _identity(schema, last)
    for *_, kind, comment in caller.query(_RELATION, [sql]):
        return Relation(sql, identifier(schema), identity, _KINDS.get(kind, "other"), comment)
    return Relation(sql, identifier(schema), identity, None, None)


def prediction_type(manifest: Manifest) -> str:
    if manifest.task == "regression":
        return "double precision"
    spelled = manifest.target_type.lower()
    if manifest.task == "multilabel":
        return spelled if spelled in _ARRAYS else "text[]"
    return spelled if spelled in _FAMILIES else _BY_KIND[manifest.target_kind]
