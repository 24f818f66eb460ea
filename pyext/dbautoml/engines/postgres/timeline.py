"""The live view of a forecast model.

A function inside a view runs as the reader. So the view itself reads the source and the model's
ticket, with its owner's rights, and hands both over.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import astuple

import pyarrow as pa

from dbautoml.catalog import versions
from dbautoml.engines.postgres import views
from dbautoml.engines.postgres.wire import RowFormat
from dbautoml.errors import UnknownModel
from dbautoml.quoting import literal
from dbautoml.session import Scan, ServedVersion, Session, Source, SourceColumn


def relation(model: str, version: ServedVersion, source: Source, future: Source | None) -> str:
    ticket = views.current(model, version, "ticket")
    return f"automl.timeline({ticket}, {_handed(source)}, {_handed(future)})"


def _handed(source: Source | None) -> str:
    if source is None:
        return "NULL::text, NULL::bytea[]"
    columns = literal(json.dumps([astuple(column) for column in source.columns]))
    row = RowFormat(Scan(source.columns)).sql_for(is_utf8=False)
    return f"{columns}::text, ARRAY(SELECT {row} FROM {source.sql})"


def rows(
    session: Session,
    ticket: str,
    columns: str,
    history: Sequence[bytes],
    future_columns: str | None,
    future: Sequence[bytes],
) -> Iterable[tuple[object, ...]]:
    from dbautoml.workflows.forecast import timeline_of

    found = session.catalog("SELECT name FROM automl.stored_versions WHERE ticket = $1", ticket)
    known = (version for (name,) in found for version in versions.history(session, name))
    version = next((version for version in known if version.ticket == ticket), None)
    if version is None:
        raise UnknownModel("No model has this ticket")
    plans = _table(future_columns, future) if future_columns else None
    return timeline_of(session, version, _table(columns, history), plans).tuples()


def _table(columns: str, sent: Sequence[bytes]) -> pa.Table:
    scan = Scan([SourceColumn(*column) for column in json.loads(columns)])
    return pa.Table.from_batches([RowFormat(scan).read_rows(sent)])
