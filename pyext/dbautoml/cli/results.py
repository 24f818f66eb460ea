"""Query results on standard output, as a table or as CSV."""

import csv
import json
import re
import sys
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

from dbautoml.cli.terminal import printable

_SHOWN_ROWS, _SHOWN_BYTES = 100, 16
_FETCH_ROWS = 10_000
_FORMULA = re.compile(r"[=@\t\r]|[-+](?![0-9.]*(?:[eE][-+]?[0-9]+)?$)")


def show(result: Any, *, as_csv: bool) -> None:
    """`result` is what either client's `execute` returned."""
    if not result.description:
        return
    names = [column[0] for column in result.description]
    (_write_csv if as_csv else _draw_table)(names, _rows(result))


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


def _write_csv(names: Sequence[str], rows: Iterator[Sequence[object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_csv_field, names))
    writer.writerows(map(_csv_field, row) for row in rows)


def _csv_field(value: object) -> object:
    if isinstance(value, str):
        # A spreadsheet would run this text as a formula.
        return f"'{value}" if _FORMULA.match(value) else value
    return _text(value) if isinstance(value, bool | bytes | list | dict) else value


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
