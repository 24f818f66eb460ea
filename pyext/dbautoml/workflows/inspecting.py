"""A version that has been opened for analysis, and a source's rows in its terms."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from dbautoml.catalog import details, versions
from dbautoml.catalog.versions import Version
from dbautoml.errors import DataError, UnknownColumn, UnknownTable
from dbautoml.manifest import Column
from dbautoml.scoring.values import match_columns
from dbautoml.session import Scan, Session, Source, SourceColumn
from dbautoml.workflows.serving import CACHE, Served


@dataclass(frozen=True)
class Opened:
    version: Version
    model: Served


def open_model(session: Session, model: str) -> Opened:
    return _open(session, versions.find(session, model))


def open_granted(session: Session, model: str) -> Opened:
    """For scoring and explaining, which a grant allows."""
    return _open(session, versions.find_granted(session, model))


def _open(session: Session, version: Version) -> Opened:
    scorer = CACHE.get(version.ticket, partial(versions.read_blob, session, version))
    files = partial(details.read_file, session, version)
    return Opened(version, Served(version.ticket, scorer, files, session.poll))


def own_source(session: Session, version: Version) -> Source | None:
    """The source that it was fitted from, if that is still here."""
    try:
        source = session.resolve(version.source_sql) if version.source_sql else None
    except UnknownTable:
        return None
    return source if source and source.identity == version.source else None


def columns_for(source: Source, columns: Sequence[Column]) -> list[SourceColumn]:
    """The source's columns that these stand for, each once."""
    found = match_columns(columns, [column.name for column in source.columns])
    return [source.columns[at] for at in dict.fromkeys(found)]


def optional_column(source: Source, name: str) -> SourceColumn | None:
    try:
        return source.column(name)
    except UnknownColumn:
        return None


def some_batches(session: Session, source: Source, scan: Scan) -> Generator[pa.RecordBatch]:
    """Refuses a source with no rows."""
    rows = 0
    with closing(session.batches(source, scan)) as batches:
        for batch in filter(len, batches):
            rows += len(batch)
            yield batch
    if not rows:
        raise DataError(f'"{source.name}" has no rows')
