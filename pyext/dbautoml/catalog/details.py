"""A version's files and records. Get the version from `versions.find`, which checks rights."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from dbautoml.catalog import pieces
from dbautoml.lineage import Lineage
from dbautoml.quoting import identifier
from dbautoml.records import FeatureRecord, Finding, LeaderboardEntry, StageRecord, TrialRecord
from dbautoml.session import ServedVersion, Session

MODEL_FILE = "model"

# Each table has a column for every field of its record.
RECORD_TABLES: dict[type, str] = {
    FeatureRecord: "automl.stored_features",
    Finding: "automl.stored_findings",
    StageRecord: "automl.stored_stages",
    TrialRecord: "automl.stored_trials",
    LeaderboardEntry: "automl.stored_leaderboard",
    Lineage: "automl.stored_lineage",
}
_SQL_TYPES = {bool: "boolean", int: "bigint", float: "double precision", Mapping: "json"}
_Record = TypeVar("_Record")


def write_file(session: Session, version: ServedVersion, file: str, content: bytes) -> None:
    if file == MODEL_FILE:
        content = pieces.write(session, version, content)
    session.catalog(
        "INSERT INTO automl.stored_files VALUES ($1, $2, $3, $4)",
        *(version.name, version.version, file, content),
    )


def read_file(session: Session, version: ServedVersion, file: str = MODEL_FILE) -> bytes | None:
    # Pieces first: if a drop comes in between, the file is gone too.
    shared = pieces.read(session, version) if file == MODEL_FILE else []
    rows = session.catalog(
        "SELECT content FROM automl.stored_files WHERE name = $1 AND version = $2 AND file = $3",
        *(version.name, version.version, file),
    )
    return b"".join([rows[0][0], *shared]) if rows else None


def write_records(
    session: Session, version: ServedVersion, records: Sequence[Any], first: int = 0
) -> None:
    """Stores records of one kind, from the position `first`, as an array for each column."""
    if not records:
        return
    kind = type(records[0])
    types = {"position": "integer"} | _column_types(kind)
    arrays = [[str(first + at) for at in range(len(records))]] + [
        [_as_text(getattr(record, field.name)) for record in records] for field in fields(kind)
    ]
    values = ", ".join(
        f"CAST(unnest(CAST(${number} AS text[])) AS {sql_type})"
        for number, sql_type in enumerate(types.values(), start=3)
    )
    session.catalog(
        f"INSERT INTO {RECORD_TABLES[kind]} (name, version, {', '.join(map(identifier, types))}) "
        f"SELECT $1, $2, {values}",
        *(version.name, version.version, *arrays),
    )


def read_records(session: Session, version: ServedVersion, kind: type[_Record]) -> list[_Record]:
    types = _column_types(kind)
    rows = session.catalog(
        f"SELECT {', '.join(map(identifier, types))} FROM {RECORD_TABLES[kind]} "
        "WHERE name = $1 AND version = $2 ORDER BY position",
        *(version.name, version.version),
    )
    is_json = [sql_type == "json" for sql_type in types.values()]
    return [
        kind(*(json.loads(v) if parse else v for v, parse in zip(row, is_json, strict=True)))
        for row in rows
    ]


def delete(session: Session, version: ServedVersion) -> None:
    pieces.delete(session, version)
    for table in ("automl.stored_files", *RECORD_TABLES.values()):
        session.catalog(
            f"DELETE FROM {table} WHERE name = $1 AND version = $2", version.name, version.version
        )


def _column_types(kind: type) -> dict[str, str]:
    def sql_type(hint: object) -> str:
        candidates = (hint, get_origin(hint), *get_args(hint))
        return next((_SQL_TYPES[each] for each in candidates if each in _SQL_TYPES), "text")

    return {name: sql_type(hint) for name, hint in get_type_hints(kind).items()}


def _as_text(value: object) -> str | None:
    if isinstance(value, Mapping):
        return json.dumps({key: _finite(item) for key, item in value.items()})
    # Postgres's text cannot hold a NUL, and a message may quote any value.
    return None if _finite(value) is None else str(value).replace("\0", "\ufffd")


def _finite(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value
