"""automl_score from a worker: a batch waits in a temporary table while its features travel."""

import json
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from dbautoml.declare import Coded, Column
from dbautoml.engines.postgres import caller, scored_table
from dbautoml.engines.postgres.arrays import array_text
from dbautoml.engines.postgres.reading import Pace, cursor
from dbautoml.engines.postgres.wire import RowFormat
from dbautoml.quoting import identifier, literal
from dbautoml.records import Progress
from dbautoml.session import Outputs, Relation, Scan, ServedVersion, Session, Source
from dbautoml.udfs import functions
from dbautoml.workflows.inspecting import columns_for, open_granted
from dbautoml.workflows.serving import Served

_MOST_ROWS = 8192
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
    added = scored_table.added_columns(version, outputs)
    pace, total = Pace(_MOST_ROWS), 0
    # The cursor comes first: its snapshot still holds any rows that `empty` deletes.
    with cursor(f"SELECT * FROM {source.sql}") as name:
        scored_table.empty(destination, source, added)
        shape = f"SELECT *, 0::int8 AS automl_position FROM {source.sql}"
        caller.execute(f"CREATE TABLE {_BATCH} AS {shape} WITH NO DATA")
        take = _take(source, row_format, name)
        while True:
            ((rows, lengths),) = caller.query(take, [pace.start()])
            if rows is None:
                return total
            batch = row_format.read(rows, np.frombuffer(lengths, ">i4").astype(np.int64))
            values = _added_values(model, version, outputs, batch)
            caller.execute(_insert(source, destination, [kind for _, kind in added], values))
            pace.done(len(rows))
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
        SELECT pg_catalog.string_agg(sent, ''::bytea),
               pg_catalog.string_agg(pg_catalog.int4send(pg_catalog.length(sent)), ''::bytea)
        FROM (SELECT {row_format.sql} AS sent FROM kept OFFSET 0) AS rows
    """


def _added_values(
    model: Served, version: ServedVersion, outputs: Outputs, batch: pa.RecordBatch
) -> list[Sequence[object]]:
    """In the order of `added_columns`."""
    rows = batch.to_struct_array()

    def column(function: str, *arguments: str) -> Sequence[object]:
        run: Callable[..., Column[object]] = functions()[function].implementation
        values = run(model, rows, *map(json.loads, arguments))
        if isinstance(values, Coded):
            texts = [
                array_text(each) if isinstance(each, tuple) else each for each in values.values
            ]
            return [texts[code] for code in np.asarray(values.codes).tolist()]
        plain: list[object] = np.asarray(values, object).tolist()
        return plain

    return [
        column("automl_predict"),
        *([column("automl_probability")] if outputs.probability else []),
        [version.reference] * len(rows),
        *(column(extra.function, *extra.arguments) for extra in outputs.extras),
    ]


def _insert(
    source: Source, destination: Relation, kinds: Sequence[str], values: Sequence[Sequence[object]]
) -> str:
    arrays = (literal(json.dumps(each, ensure_ascii=False)) for each in values)
    lists = ", ".join(f"pg_catalog.json_array_elements_text({each})" for each in arrays)
    names = "".join(f"v{at}, " for at in range(len(kinds)))
    columns = [f"s.{identifier(column.name)}" for column in source.columns]
    columns += [f"added.v{at}::{kind}" for at, kind in enumerate(kinds)]
    return f"""
        INSERT INTO {destination.sql} SELECT {", ".join(columns)}
        FROM {_BATCH} s JOIN ROWS FROM ({lists}) WITH ORDINALITY AS added ({names}automl_position)
        USING (automl_position) ORDER BY automl_position;
        TRUNCATE {_BATCH}
    """
