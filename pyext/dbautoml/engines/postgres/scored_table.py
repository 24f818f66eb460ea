"""The table that automl_score writes."""

import json
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dbautoml.engines.postgres import caller, views
from dbautoml.engines.postgres.arrays import array_text
from dbautoml.quoting import identifier, literal
from dbautoml.scoring.predictions import Predictions
from dbautoml.session import SCORED_TABLE_COMMENT, Outputs, Relation, ServedVersion, Source
from dbautoml.workflows.serving import Served

# Few enough rows that a batch of a usual table stays within the default work_mem.
MOST_ROWS = 8192

_SHAPE = """
    SELECT attname::text, pg_catalog.format_type(atttypid, atttypmod) FROM pg_catalog.pg_attribute
    WHERE attrelid = $1::regclass::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""


def added_columns(version: ServedVersion, outputs: Outputs) -> list[tuple[str, str]]:
    added = [
        (outputs.prediction, version.prediction_type),
        (outputs.probability, "double precision"),
        (outputs.model_version, "text"),
        *((extra.name, views.extra_type(extra)) for extra in outputs.extras),
    ]
    return [(name, kind) for name, kind in added if name]


def results(model: Served, predictions: Predictions) -> list[str]:
    """A batch's predictions, and then any probabilities, as the texts that `own_values` reads."""
    if not model.manifest.classes:
        return [_array_literal(predictions.values[:, 0])]
    probabilities = _array_literal(model.probability(predictions))
    if predictions.classes is not None:
        return [_array_literal(predictions.classes + 1), probabilities]
    sets = model.labels(predictions)
    spelled = np.array(list(map(array_text, sets.values)), object)
    return [json.dumps(spelled[np.asarray(sets.codes)].tolist(), ensure_ascii=False), probabilities]


def own_values(
    model: Served, version: ServedVersion, result: Callable[[int, str], str]
) -> list[str]:
    """SQL for the columns before the extras, in the batch's row number `automl_position`.

    `result` gives the SQL for one of the batch's `results`, cast to a type.
    """

    def number(at: int, kind: str) -> str:
        return f"({result(at, f'{kind}[]')})[automl_position::int4]"

    reference = literal(version.reference)
    if model.manifest.task == "regression":
        return [number(0, "float8"), reference]
    if model.manifest.task == "multilabel":
        label = own_text(result(0, "jsonb"))
    else:
        label = f"(ARRAY[{', '.join(map(literal, model.manifest.classes))}])[{number(0, 'int4')}]"
    return [f"{label}::{version.prediction_type}", number(1, "float8"), reference]


def own_text(texts: str) -> str:
    """From a jsonb array, since Postgres finds an item of a text[] by passing all before it."""
    return f"({texts} ->> (automl_position::int4 - 1))"


def _array_literal(values: NDArray[np.generic]) -> str:
    """PL/Python would turn each number into text itself, at ten times the cost."""
    texts = pa.ListArray.from_arrays([0, len(values)], pa.array(values).cast(pa.string()))
    return "{" + str(pc.binary_join(texts, ",")[0].as_py()) + "}"


def empty(destination: Relation, source: Source, added: list[tuple[str, str]]) -> None:
    """Keeps a table of the right shape, with its indexes, grants and views. Readers never wait."""
    if destination.kind:
        caller.execute(f"LOCK {destination.sql} IN EXCLUSIVE MODE")
        if caller.query(_SHAPE, [destination.sql]) == caller.query(_SHAPE, [source.sql]) + added:
            caller.execute(f"DELETE FROM {destination.sql}")
            return
        caller.execute(f"DROP TABLE {destination.sql}")
    nulls = ", ".join(f"NULL::{kind} AS {identifier(name)}" for name, kind in added)
    caller.execute(
        f"CREATE TABLE {destination.sql} AS SELECT *, {nulls} FROM {source.sql} WITH NO DATA"
    )
    caller.execute(f"COMMENT ON TABLE {destination.sql} IS {literal(SCORED_TABLE_COMMENT)}")
