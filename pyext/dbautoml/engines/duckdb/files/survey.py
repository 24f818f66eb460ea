"""Asks DuckDB how the cells of each column are spelled."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from dbautoml.engines.duckdb.files.rows import Rows
from dbautoml.quoting import literal
from dbautoml.session import Row

Query = Callable[[str], list[Row]]

# A larger file is judged by its beginning, and a later cell that does not fit is an error.
SURVEYED_CELLS = 10_000_000
# Surveyed like a column, to spare a pass over the file: the mark of a row of totals.
TOTALS = -1
# The shape of an ISO date that exists, which spares most files a second pass.
REAL_DAY = "2000-01-01"

_MOST_SHAPES = 1000
# Leading zeros, a dialling prefix, or more digits than an integer holds.
_CODE = r"0[0-9]+|\+[0-9]{7,}|[0-9]{19,}"
# Neither a whole number nor thousands.
_FRACTION = "-?[0-9]+[.](?:[1-9]|[0-9]{2}|[0-9]{4,})|-?0[.][0-9]{3}"
# The first cases spare most cells the slow last one. That drops the 0 of 0,125, which cannot be
# thousands as 1,125 can.
_SHAPE = f"""CASE
    WHEN regexp_full_match(cell, '-?(0|[1-9][0-9]{{0,17}})') THEN '9'
    WHEN regexp_full_match(cell, {literal(_FRACTION)}) THEN '9.9'
    WHEN regexp_full_match(cell, '[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}')
        AND TRY_CAST(cell AS DATE) IS NOT NULL THEN '{REAL_DAY}'
    WHEN regexp_full_match(cell, '(?i)true|false') THEN 'true'
    WHEN regexp_full_match(cell, {literal(_CODE)}) THEN 'code'
    WHEN regexp_full_match(cell, '-?[0-9]{{1,18}}[.]0') THEN '9.0'
    WHEN length(cell) > 40 THEN 'long text'
    ELSE regexp_replace(regexp_replace(lower(cell), '^(-?)0([.,])', '\\1\\2'), '[0-9]', '9', 'g')
END"""


@dataclass(frozen=True)
class Spelling:
    """Cells that look alike once every digit is a 9."""

    shape: str
    count: int
    example: str


def first_rows(rows: Rows) -> str:
    return f"({rows.query} LIMIT {SURVEYED_CELLS // len(rows.cells)})"


def spellings(query: Query, rows: Rows, wanted: Sequence[int]) -> dict[int, list[Spelling]]:
    """By column, for those wanted, the commonest first. It has all the surveyed rows parsed."""
    cells = {position: rows.cells[position] for position in wanted}
    cells[TOTALS] = f"CASE WHEN {rows.is_total} THEN 'total' END"
    listed = ", ".join(cells.values())
    found: dict[int, list[Spelling]] = {position: [] for position in cells}
    for position, *spelling in query(f"""
        SELECT position, {_SHAPE} AS shape, count(*) AS cells, min(cell)
        FROM (SELECT unnest({list(cells)}) AS position, unnest([{listed}]) AS cell
              FROM {first_rows(rows)})
        WHERE cell <> '' GROUP BY position, shape
        QUALIFY row_number() OVER (PARTITION BY position ORDER BY cells DESC) <= {_MOST_SHAPES}
        ORDER BY cells DESC, shape
    """):
        found[position].append(Spelling(*spelling))
    for each in found.values():
        if len(each) == _MOST_SHAPES:
            each.append(Spelling("other text", 1, each[-1].example))
    return found


def always_true(query: Query, rows: Rows, conditions: Mapping[object, str]) -> set[object]:
    """The keys of those conditions that every surveyed row meets."""
    if not conditions:
        return set()
    tests = ", ".join(f"bool_and({condition})" for condition in conditions.values())
    (results,) = query(f"SELECT {tests} FROM {first_rows(rows)}")
    return {key for key, result in zip(conditions, results, strict=True) if result}
