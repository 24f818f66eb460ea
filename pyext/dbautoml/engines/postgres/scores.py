"""automl_score: a cursor's rows go to the destination in SQL, and only features visit Python."""

from dbautoml.engines.postgres import scored_table, spi, views
from dbautoml.engines.postgres.reading import Pace, cursor
from dbautoml.engines.postgres.wire import JOINED, RowFormat
from dbautoml.quoting import identifier, literal
from dbautoml.session import Outputs, Relation, Scan, ServedVersion, Source
from dbautoml.workflows.inspecting import columns_for
from dbautoml.workflows.serving import Served


def write(
    model: Served, version: ServedVersion, source: Source, outputs: Outputs, destination: Relation
) -> int:
    row_format = RowFormat(Scan(columns_for(source, model.manifest.columns)))
    pace, total = Pace(scored_table.MOST_ROWS), 0

    def score(rows: bytes, lengths: bytes) -> list[str]:
        if not lengths:
            return []
        pace.done(len(rows))
        predictions = model.scorer.score(row_format.read_joined(rows, lengths), spi.poll)
        return scored_table.results(model, predictions)

    # The cursor comes first: its snapshot still holds any rows that `empty` deletes.
    with cursor(f"SELECT * FROM {source.sql}") as name:
        scored_table.empty(destination, source, scored_table.added_columns(version, outputs))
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
    values = scored_table.own_values(
        model, version, lambda at, kind: f"(SELECT result[{at + 1}]::{kind} FROM scores)"
    )
    ticket = f"automl.serve({literal(version.reference)})"
    return [*values, *(views.extra_call(extra, ticket) for extra in outputs.extras)]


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
            SELECT automl.score_batch({JOINED}) AS result
            FROM (SELECT {row_format.sql} AS sent FROM batch OFFSET 0) AS rows
        )
        INSERT INTO {destination.sql}
        SELECT {", ".join(own_columns + added)} FROM batch s, {views.features(source)}
    """
