"""Finds the table among a file's first lines: its separator, its header, and its first row."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal
from unicodedata import normalize

from dbautoml.errors import DataError
from dbautoml.scoring.spelling import BLANKS, SPACES

Record = Sequence[str]

_SEPARATORS = ",;\t|"
_NUMERIC = re.compile(r"[^\w]*\d[\d\W]*(?:[eE][-+]?\d+)?")


@dataclass(frozen=True)
class Hints:
    """What a file cannot always tell about itself."""

    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    dates: Literal["day-first", "month-first"] | None = None


@dataclass(frozen=True)
class Layout:
    separator: str
    header: Record  # as written, with "" for a column that has no name
    header_at: int  # counted from 0, like the next
    body_at: int
    first_rows: Sequence[Record]
    notes: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        """One for each column, and no two alike."""
        names: dict[str, str] = {}
        for position, cell in enumerate(self.header):
            name = base = normalize("NFC", " ".join(cell.split())) or f"column{position}"
            copies = 0
            while name.lower() in names:
                copies += 1
                name = f"{base}_{copies}"
            names[name.lower()] = name
        return list(names.values())


def looks_numeric(cell: str) -> bool:
    """Loosely: a date or a time does too."""
    return _NUMERIC.fullmatch(cell) is not None


def find_layout(lines: Sequence[str]) -> Layout:
    declared = re.fullmatch(r'"?sep=(.)"?', lines[0].strip(" ")) if lines else None
    readings = {each: _records(lines, each) for each in (declared[1] if declared else _SEPARATORS)}
    separator = max(readings, key=lambda each: _regularity(readings[each]))
    first = 1 if declared else 0
    rows = {at: row for at, row in enumerate(readings[separator]) if at >= first and any(row)}
    if not rows:
        raise DataError("it is empty")
    header_at = _find_header(rows)
    body = [row for at, row in rows.items() if at > header_at]
    notes, body_at = [], header_at + 1
    if above := [row for at, row in rows.items() if at < header_at]:
        notes.append(f"left out what stands above the header, from {_shown(above[0])}")
    if _holds_units(body):
        notes.append(f"left out the row {_shown(body.pop(0))}, which seems to give units")
        body_at = min(at for at in rows if at > header_at) + 1
    header = _trimmed_header(rows[header_at], body)
    return Layout(separator, header, header_at, body_at, body, tuple(notes))


def _records(lines: Sequence[str], separator: str) -> list[Record]:
    # Long text has no bearing on the layout, and the csv module would refuse it.
    short = (re.sub(r'[^",;\t|]{1000,}', "text", line) + "\n" for line in lines)
    records: list[Record] = []
    try:
        for row in csv.reader(short, delimiter=separator, skipinitialspace=True):
            records.append([cell.strip(SPACES) for cell in row])
    except csv.Error:
        pass  # The rows so far will do. DuckDB reports what is wrong with the rest.
    return records


def _regularity(records: Sequence[Record]) -> tuple[bool, float, int]:
    """Under the right separator, the most rows have the same number of cells."""
    widths = Counter(len(row) for row in records if any(row))
    width, rows = max(widths.items(), key=lambda pair: pair[::-1], default=(0, 0))
    return width > 1, rows / max(widths.total(), 1), width


def _filled(row: Record) -> int:
    return sum(map(bool, row))


def _find_header(rows: dict[int, Record]) -> int:
    """The first row that is mostly filled, unless a fuller row of words follows it."""
    usual = Counter(map(_filled, rows.values())).most_common(1)[0][0]
    places = list(rows)
    # A data frame's index has no name.
    while 2 * (_filled(rows[places[0]]) + (not rows[places[0]][0])) <= usual:
        places.pop(0)
    while len(places) > 2 and _filled(rows[places[1]]) > _filled(rows[places[0]]):
        this, following, third = (rows[at] for at in places[:3])
        has_words_only = not any(map(looks_numeric, following))
        if not (this[0] and has_words_only and any(map(looks_numeric, third))):
            break
        places.pop(0)
    return places[0]


def _holds_units(body: Sequence[Record]) -> bool:
    """Whether the first row has no number, and has words wherever the others have numbers."""
    if len(body) < 3 or any(map(looks_numeric, body[0])):
        return False
    tops = [
        top
        for top, *rest in zip_longest(*body, fillvalue="")
        if top and any(rest) and all(looks_numeric(cell) for cell in rest if cell)
    ]
    only_dashes = set(body[0]) <= {"", "-"}
    words = sum(top.lower() not in BLANKS for top in tops)
    return only_dashes or words > 1 or words == _filled(body[0])


def _trimmed_header(header: Record, body: Sequence[Record]) -> Record:
    """Without the columns at its end that have neither a name nor a value."""
    width = len(header)
    while not any(len(row) >= width and row[width - 1] for row in (header, *body)):
        width -= 1
    return header[:width]


def _shown(row: Record) -> str:
    text = ", ".join(filter(None, row))
    return f'"{text[:40]}..."' if len(text) > 43 else f'"{text}"'
