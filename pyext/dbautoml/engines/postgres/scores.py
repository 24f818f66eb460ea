"""automl_score: a cursor's rows go to the destination in SQL, and only features visit Python."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dbautoml.engines.postgres import spi, views
from dbautoml.engines.postgres.arrays import array_text
from dbautoml.engines.postgres.reading import Pace, cursor
from dbautoml.engines.postgres.scored_table import added_columns, empty
from dbautoml.engines.postgres.wire import RowFormat
from dbautoml.quoting import identifier, literal
from dbautoml.scoring.values import match_columns
from dbautoml.session import Outputs, Relation, Scan, ServedVersion, Source
from dbautoml.workflows.serving import Served

# Few enough rows that a batch of a usual table stays within the default work_mem.
_MOST_ROWS = 8192


def write(
    model: Served, version: ServedVersion, source: Source, outputs: Outputs, destination: Relation
) -> int:
    found = match_columns(model.manifest.columns, [column.name for column in source.columns])
    row_format = RowFormat(Scan([source.columns[at] for at in dict.fromkeys(found)]))
    pace, total = Pace(_MOST_ROWS), 0

    def score(rows: bytes, lengths: bytes) -> list[str]:
        if not lengths:
            return ["{}", "{}"]
        batch = row_format.read(rows, np.frombuffer(lengths, ">i4").astype(np.int64))
        predictions = model.scorer.score(batch)
        pace.done(len(rows))
        if not model.manifest.classes:
            return [_array_literal(predictions.values[:, 0]), "{}"]
        probabilities = _array_literal(model.probability(predictions))
        if predictions.classes is not None:
            return [_array_literal(predictions.classes + 1), probabilities]
        sets = model.labels(predictions)
        spelled = list(map(array_text, sets.values))
        return [array_text(spelled[sets.codes[at]] for at in range(len(batch))), probabilities]

    # The cursor comes first: its snapshot still holds any rows that `empty` deletes.
    with cursor(f"SELECT * FROM {source.sql}") as name:
        empty(destination, source, added_columns(version, outputs))
        values = _values(model, version, outputs)
        insert = spi.prepare(_insert(source, destination, values, row_format, name), "int8")
        while True:
            with spi.BATCH_SCORER.offering(score):
                written: int = insert.execute([pace.start()]).nrows()
            if not written:
                return total
            total += written


def _values(model: Served, version: ServedVersion, outputs: Outputs) -> list[str]:
    """The added columns of one row of a batch."""

    def own(result: int, kind: str) -> str:
        return f"((SELECT result[{result}]::{kind}[] FROM scores))[automl_position::int4]"

    if model.manifest.task == "regression":
        values = [own(1, "float8")]
    elif model.manifest.task == "multilabel":
        values = [f"({own(1, 'text')})::{version.prediction_type}", own(2, "float8")]
    else:
        labels = ", ".join(map(literal, model.manifest.classes))
        values = [
            f"(ARRAY[{labels}])[{own(1, 'int4')}]::{version.prediction_type}",
            own(2, "float8"),
        ]
    reference = literal(version.reference)
    extras = (views.extra_call(extra, f"automl.serve({reference})") for extra in outputs.extras)
    return [*values, reference, *extras]


def _insert(
    source: Source, destination: Relation, added: list[str], row_format: RowFormat, cursor_name: str
) -> str:
    columns = ", ".join(identifier(column.name) for column in source.columns)
    own_columns = [f"s.{identifier(column.name)}" for column in source.columns]
    return f"""
        WITH batch AS MATERIALIZED (
            SELECT * FROM automl.fetch_rows(NULL::{source.sql}, '{cursor_name}', $1)
            WITH ORDINALITY AS fetched ({columns}, automl_position)
        ), scores AS MATERIALIZED (
            SELECT automl.score_batch(
                pg_catalog.string_agg(sent, ''::bytea),
                pg_catalog.string_agg(pg_catalog.int4send(pg_catalog.length(sent)), ''::bytea)
            ) AS result
            FROM (SELECT {row_format.sql} AS sent FROM batch OFFSET 0) AS rows
        )
        INSERT INTO {destination.sql}
        SELECT {", ".join(own_columns + added)} FROM batch s, {views.features(source)}
    """


def _array_literal(values: NDArray[np.generic]) -> str:
    """PL/Python would turn each number into text itself, at ten times the cost."""
    texts = pa.ListArray.from_arrays([0, len(values)], pa.array(values).cast(pa.string()))
    return "{" + str(pc.binary_join(texts, ",")[0].as_py()) + "}"
