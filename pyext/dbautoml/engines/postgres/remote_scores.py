"""automl_score from a worker: a batch waits in a temporary table while its features travel."""

import json
from collections.abc import Iterable, Iterator

import pyarrow as pa

from dbautoml.engines.postgres import caller, scored_table, views
from dbautoml.engines.postgres.reading import Pace, cursor
from dbautoml.engines.postgres.wire import JOINED, RowFormat
from dbautoml.quoting import identifier, literal
from dbautoml.records import Progress
from dbautoml.session import Outputs, Relation, Scan, ServedVersion, Session, Source
from dbautoml.udfs import functions
from dbautoml.workflows.inspecting import columns_for, open_granted
from dbautoml.workflows.serving import Served

_BATCH = "pg_temp.automl_batch"


def write(
    session: Session,
    version: ServedVersion,
    source: Source,
    outputs: Outputs,
    destination: Relation,
) -> int:
    model = open_granted(session, version.reference).model
    row_format = RowFormat(Scan(columns_for(source, model.manifest.columns)))
    pace, total = Pace(scored_table.MOST_ROWS), 0
    # The cursor comes first: its snapshot still holds any rows that `empty` deletes.
    with cursor(f"SELECT * FROM {source.sql}") as name:
        scored_table.empty(destination, source, scored_table.added_columns(version, outputs))
        shape = f"SELECT *, 0::int8 AS automl_position FROM {source.sql}"
        caller.execute(f"CREATE TABLE {_BATCH} AS {shape} WITH NO DATA")
        take = _take(source, row_format, name)
        while True:
            ((rows, lengths),) = caller.query(take, [pace.start()])
            if rows is None:
                return total
            pace.done(len(rows))
            batch = row_format.read_joined(rows, lengths)
            added = _added_values(model, version, outputs, batch)
            caller.execute(_insert(source, destination, added))
            total += len(batch)
            session.report(Progress("score", f"{total:,} rows", 0))
            session.poll()


def _take(source: Source, row_format: RowFormat, cursor_name: str) -> str:
    """Keeps the next $1 rows, and gives their features end to end, with each row's length."""
    return f"""
        WITH kept AS (
            INSERT INTO {_BATCH}
            SELECT * FROM automl.fetch_rows(NULL::{source.sql}, '{cursor_name}', $1) WITH ORDINALITY
            RETURNING *
        )
        SELECT {JOINED} FROM (SELECT {row_format.sql} AS sent FROM kept OFFSET 0) AS rows
    """


def _added_values(
    model: Served, version: ServedVersion, outputs: Outputs, batch: pa.RecordBatch
) -> Iterator[str]:
    """As SQL, in the order of `added_columns`."""
    rows = batch.to_struct_array()
    results = scored_table.results(model, model.score(rows))
    yield from scored_table.own_values(
        model, version, lambda at, kind: f"{literal(results[at])}::{kind}"
    )
    for extra in outputs.extras:
        run = functions()[extra.function].implementation
        texts = json.dumps(run(model, rows, *map(json.loads, extra.arguments)), ensure_ascii=False)
        yield f"{scored_table.own_text(f'{literal(texts)}::jsonb')}::{views.extra_type(extra)}"


def _insert(source: Source, destination: Relation, added: Iterable[str]) -> str:
    values = ", ".join([*(identifier(column.name) for column in source.columns), *added])
    return f"INSERT INTO {destination.sql} SELECT {values} FROM {_BATCH}; TRUNCATE {_BATCH}"
