"""Query results on standard output, as a table or as CSV."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from types import NoneType
from typing import Any, TextIO

from dbautoml.cli.terminal import printable

_SHOWN_ROWS, _SHOWN_BYTES = 100, 16
_FETCH_ROWS = 10_000
_SPELLED = (str, bool, bytes, list, dict)
# Where a spreadsheet may see a formula begin. One that splits at semicolons ignores our quotes.
_FORMULA = re.compile(
    r"^(?=[\t\r])|(?:^|(?<=[;\t\r\n]))"
    r'(?=[ "]{0,100}(?:[=@\uff1d\uff20\uff0b\uff0d]|[-+](?![0-9.]*(?:[eE][-+]?[0-9]+)?\Z)))'
)


def show(result: Any, *, as_csv: bool) -> None:
    """`result` is what either client's `execute` returned."""
    if not result.description:
        return
    if not as_csv:
        _draw_table(_names(result), _rows(result))
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # It is data, whatever the terminal can show.
    write_csv(result, sys.stdout)


def _names(result: Any) -> list[str]:
    return [column[0] for column in result.description]


def _rows(result: Any) -> Iterator[Sequence[object]]:
    while rows := result.fetchmany(_FETCH_ROWS):
        yield from rows


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def write_csv(result: Any, file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_csv_field, _names(result)))
    while rows := result.fetchmany(_FETCH_ROWS):
        writer.writerows(zip(*map(_csv_column, zip(*rows, strict=True)), strict=True))


def _csv_column(values: Sequence[object]) -> Iterable[object]:
    kinds = set(map(type, values)) - {NoneType}
    if kinds in ({str}, {bool}):  # Most such columns have few distinct values.
        fields = {value: _csv_field(value) for value in set(values)}
        return map(fields.get, values)
    return map(_csv_field, values) if any(issubclass(k, _SPELLED) for k in kinds) else values


def _csv_field(value: object) -> object:
    if isinstance(value, _SPELLED):
        return _FORMULA.sub("'", _text(value))
    return value


def _draw_table(names: Sequence[str], rows: Iterator[Sequence[object]]) -> None:
    """A terminal gets the first rows; a pipe or a file gets them all."""
    from rich.cells import cell_len

    kept = list(islice(rows, _SHOWN_ROWS if sys.stdout.isatty() else None))
    left_out = sum(1 for _ in rows)
    cells = [[printable(name) for name in names], *([_cell(v) for v in row] for row in kept)]
    if len(names) == len(kept) == 1 and "\n" in cells[1][0]:
        print(cells[1][0])  # A document, such as a model's SQL.
        return
    cells = [[text.replace("\n", "\\n") for text in row] for row in cells]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    numeric = [any(_is_number(row[at]) for row in kept) for at in range(len(names))]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        pads = (" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True))
        aligned = zip(row, pads, numeric, strict=True)
        print(
            "  ".join(pad + text if right else text + pad for text, pad, right in aligned).rstrip()
        )
    if left_out:
        print(f"({len(kept) + left_out:,} rows, {len(kept)} shown; --csv prints them all)")
    elif len(kept) != 1:
        print(f"({len(kept):,} rows)")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _cell(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, float):
        return f"{value:.2f}" if 1e4 <= abs(value) < 1e15 else f"{value:.6g}"
    if isinstance(value, bytes) and len(value) > _SHOWN_BYTES:
        return f"{_text(value[:_SHOWN_BYTES])}... ({len(value):,} bytes)"
    return printable(_text(value))
