"""The table that automl_score writes."""

from dbautoml.engines.postgres import caller, views
from dbautoml.quoting import identifier, literal
from dbautoml.session import SCORED_TABLE_COMMENT, Outputs, Relation, ServedVersion, Source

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
