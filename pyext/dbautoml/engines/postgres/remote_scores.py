"""automl_score from a worker: each row travels as text, and returns with its predictions."""

import json
from collections.abc import Callable, Sequence

import pyarrow as pa

from dbautoml.declare import Coded, Column
from dbautoml.engines.postgres import caller, scored_table
from dbautoml.engines.postgres.arrays import array_text
from dbautoml.engines.postgres.reading import Pace, cursor
from dbautoml.engines.postgres.wire import RowFormat
from dbautoml.quoting import literal
from dbautoml.records import Progress
from dbautoml.session import Outputs, Relation, Scan, ServedVersion, Session, Source
from dbautoml.udfs import functions
from dbautoml.workflows.inspecting import columns_for, open_granted
from dbautoml.workflows.serving import Served

_MOST_ROWS = 16_384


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
    # Text never holds a NUL, so one parts the row from its features.
    whole_row = "pg_catalog.convert_to(automl.row_text(s.*), 'UTF8') || '\\x00'::bytea"
    # The cursor comes first: its snapshot still holds any rows that `empty` deletes.
    with cursor(f"SELECT {whole_row} || {row_format.sql} AS r FROM {source.sql} s") as name:
        scored_table.empty(destination, source, added)
        while fetched := caller.fetch(name, pace.start()):
            texts, _, features = zip(*(row.partition(b"\0") for row in fetched), strict=True)
            values = _added_values(model, version, outputs, row_format.read_rows(features))
            rows = [text.decode() for text in texts]
            caller.execute(_insert(source, destination, added, rows, values))
            pace.done(sum(map(len, fetched)))
            total += len(fetched)
            session.report(Progress("score", f"{total:,} rows", 0))
            session.poll()
    return total


def _added_values(
    model: Served, version: ServedVersion, outputs: Outputs, batch: pa.RecordBatch
) -> list[list[str]]:
    """As text, in the order of `added_columns`."""
    rows = batch.to_struct_array()

    def column(function: str, *arguments: str) -> list[str]:
        run: Callable[..., Column[object]] = functions()[function].implementation
        values = run(model, rows, *map(json.loads, arguments))
        if isinstance(values, Coded):
            texts = list(map(_text, values.values))
            return [texts[values.codes[at]] for at in range(len(rows))]
        return [_text(values[at]) for at in range(len(rows))]

    return [
        column("automl_predict"),
        *([column("automl_probability")] if outputs.probability else []),
        [version.reference] * len(rows),
        *(column(extra.function, *extra.arguments) for extra in outputs.extras),
    ]


def _text(value: object) -> str:
    return array_text(value) if isinstance(value, tuple) else str(value)


def _insert(
    source: Source,
    destination: Relation,
    added: Sequence[tuple[str, str]],
    rows: list[str],
    values: list[list[str]],
) -> str:
    records = json.dumps(list(zip(rows, *values, strict=True)), ensure_ascii=False)
    casts = ", ".join(
        f"(automl_item ->> {at})::{kind}" for at, (_, kind) in enumerate(added, start=1)
    )
    # As a function in FROM, the row is parsed once, and not for each of its columns.
    return f"""
        INSERT INTO {destination.sql} SELECT s.*, {casts}
        FROM pg_catalog.jsonb_array_elements({literal(records)}::jsonb) AS batch (automl_item),
             CAST(automl_item ->> 0 AS {source.sql}) AS s
    """
