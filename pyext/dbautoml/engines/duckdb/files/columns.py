"""Gives each column of a file its type, and settles doubts by the file's other columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from dbautoml.engines.duckdb.files import survey
from dbautoml.engines.duckdb.files.conversions import Conversion, conversions
from dbautoml.engines.duckdb.files.layout import Hints
from dbautoml.engines.duckdb.files.rows import Rows
from dbautoml.engines.duckdb.files.survey import Query, Spelling
from dbautoml.errors import DataError
from dbautoml.quoting import literal

_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
# NULL in any column. A word such as None may be a category, and stays.
_MISSING = ("NA", "N/A", "n/a", "NULL", "null", "\\N", "NaN", "nan", *_ERRORS)
# In lower case, NULL among numbers or dates.
_MISSING_NUMBER = sorted(
    {word.lower() for word in _MISSING}
    | {"-", "--", "?", ".", "nat", "n.a."}
    | {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")}
)
_NINES = str.maketrans("012345678", "9" * 9)
_MISSING_SHAPES = {word.translate(_NINES) for word in _MISSING_NUMBER}
_RIVALS = ((".", ","), ("month-first", "day-first"))
_MOSTLY = 0.9


@dataclass
class Column:
    name: str
    cell: str
    first_values: Sequence[str]
    spellings: Sequence[Spelling] = ()
    # Those that suit every value. Once doubts are settled, the first is the one to use.
    options: list[Conversion] = field(default_factory=list)

    @property
    def values(self) -> list[Spelling]:
        return [each for each in self.spellings if each.shape not in _MISSING_SHAPES]

    @property
    def is_missing(self) -> str:
        return _is_among(f"lower({self.cell})", _MISSING_NUMBER)

    @property
    def missing_words(self) -> Sequence[str]:
        """Among codes such as EU and US, NA is a place."""
        words = set(self.first_values) - {"NA"}
        is_coded = all(re.fullmatch("[A-Z]{2,5}", word) for word in words)
        return _MISSING[1:] if is_coded and not words & {"YES", "NO"} else _MISSING

    def sql(self, path: str) -> str:
        """One CASE: with several for each column, DuckDB plans a wide file in quadratic time."""
        cell = self.cell
        if not self.options:
            is_long = f"strlen({cell}) > {max(map(len, _MISSING))}"
            is_missing = _is_among(cell, self.missing_words)
            return f"CASE WHEN {is_long} OR NOT {is_missing} THEN nfc_normalize({cell}) END"
        chosen = self.options[0]
        before = literal(f'The column "{self.name}" of "{path}" holds {chosen.noun}, but also "')
        complaint = f"""error({before} || left({cell}, 40) || '"')"""
        test, value = (each.replace("@", cell) for each in (chosen.test, chosen.value))
        value = f"coalesce({value}, {complaint})" if chosen.may_fail else value
        return f"CASE WHEN {test} THEN {value} WHEN NOT {self.is_missing} THEN {complaint} END"


def _is_among(value: str, words: Sequence[str]) -> str:
    """Or empty. For each column, IN would plan a join, and a pattern would be slow to compile."""
    return f"contains({literal('~~' + '~'.join(words) + '~')}, '~' || {value} || '~')"


@dataclass(frozen=True)
class Reading:
    rows: Rows
    columns: list[Column]
    notes: list[str]  # what the user should know about how they are read
    has_totals: bool  # whether any of the rows is marked as one


def read_columns(query: Query, rows: Rows, hints: Hints) -> Reading:
    layout = rows.layout
    columns = [
        Column(name, cell, [row[at] for row in layout.first_rows if at < len(row) and row[at]])
        for at, (name, cell) in enumerate(zip(layout.names, rows.cells, strict=True))
    ]
    wanted = [at for at, column in enumerate(columns) if _may_convert(column.first_values)]
    found = survey.spellings(query, rows, wanted)
    has_totals = bool(found.pop(survey.TOTALS))
    for at, spellings in found.items():
        columns[at].spellings = spellings
        if shapes := [each.shape for each in columns[at].values]:
            fitting = frozenset.intersection(*map(_fitting, shapes))
            columns[at].options = [each for each in conversions() if each in fitting]
    notes = list(filter(None, map(_about_strays, columns)))
    notes += _drop_impossible(query, rows, columns)
    notes += _settle_doubts(columns, hints, layout.separator)
    empty = {at for at in wanted if not layout.header[at] and not columns[at].spellings}
    kept = [column for at, column in enumerate(columns) if at not in empty]
    return Reading(rows, kept, notes, has_totals)


def _may_convert(values: Sequence[str]) -> bool:
    """Spares the survey the columns that are plainly text."""
    shapes = {value.lower().translate(_NINES) for value in values[:50]} - _MISSING_SHAPES
    return not shapes or any(map(_fitting, shapes))


@lru_cache(maxsize=4096)
def _fitting(shape: str) -> frozenset[Conversion]:
    return frozenset(each for each in conversions() if each.fits(shape))


def _drop_impossible(query: Query, rows: Rows, columns: Sequence[Column]) -> Iterator[str]:
    """There is no month 13, which is how most files show whether the day comes first."""
    conditions: dict[object, str] = {
        (column.cell, option): f"{option.sql(column.cell)} IS NOT NULL OR {column.is_missing}"
        for column in columns
        if any(each.shape != survey.REAL_DAY for each in column.values)
        for option in column.options
        if option.may_fail
    }
    impossible = set(conditions) - survey.always_true(query, rows, conditions)
    for column in columns:
        possible = [each for each in column.options if (column.cell, each) not in impossible]
        if column.options and not possible:
            noun = column.options[0].noun
            yield f'"{column.name}" is read as text, since some of its {noun} do not exist'
        column.options = possible


def _settle_doubts(columns: Sequence[Column], hints: Hints, separator: str) -> Iterator[str]:
    for rivals, hint in zip(_RIVALS, (hints.decimal, hints.dates), strict=True):
        # A column of plain integers, say, has a first option that takes no side.
        sided = [c for c in columns if c.options and c.options[0].custom in rivals]
        doubtful = [c for c in sided if len({option.custom for option in c.options}) > 1]
        certain = [c for c in sided if len({option.custom for option in c.options}) == 1]
        shown = {hint} if hint else {column.options[0].custom for column in certain}
        for column in doubtful:
            if len(shown) == 1:
                column.options = [each for each in column.options if each.custom in shown]
            else:
                yield from _unsettled(column, separator)


def _unsettled(column: Column, separator: str) -> Iterator[str]:
    marked = (each.example for each in column.values if re.search("9[-.,/]9", each.shape))
    if (example := next(marked, None)) is None:
        return  # Such as $12, which is the same either way.
    if column.options[0].noun == "dates":
        column.options = []
        yield (
            f'"{column.name}" stays text, since "{example}" may be day first or month first. '
            "Say which with --dates, or write dates as 2024-01-31"
        )
    elif separator == ";":
        raise DataError(
            f'"{example}" in the column "{column.name}" may be a fraction or thousands',
            "Give the decimal mark with --decimal, or save the file with no thousands separators.",
        )
    elif "," in example:
        yield f'"{example}" in "{column.name}" is read as thousands. If not, give --decimal ,'


def _about_strays(column: Column) -> str | None:
    """A few odd cells keep a column of numbers or dates as text, which the user may not expect."""
    values = column.values
    if column.options or not values or any(each.shape == "code" for each in values):
        return None
    total = sum(each.count for each in values)
    for conversion in conversions():
        strays = [each for each in values if not conversion.fits(each.shape)]
        if not strays:
            return None
        if sum(each.count for each in strays) <= (1 - _MOSTLY) * total:
            return (
                f'"{column.name}" is mostly {conversion.noun}, but is read as text, '
                f'because of "{strays[0].example}"'
            )
    return None
