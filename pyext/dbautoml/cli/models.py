"""`dbautoml fit` and `dbautoml predict`, on a table or a file."""

from __future__ import annotations

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import dbautoml
from dbautoml.cli.terminal import Database, Terminal, check_output, command, open_existing
from dbautoml.errors import InvalidArgument

if TYPE_CHECKING:
    from dbautoml.cli.terminal import Connection


class DecimalMark(StrEnum):
    POINT = "."
    COMMA = ","


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


Source = Annotated[str, typer.Argument(help="A table or view, or a CSV, TSV or Parquet file.")]
Encoding = Annotated[str, typer.Option(help="A CSV file's: utf-8, utf-16 or latin-1.")]
Decimal = Annotated[
    DecimalMark | None, typer.Option(help="A CSV file's decimal mark, where 1.234 leaves it open.")
]
Dates = Annotated[
    DateOrder | None, typer.Option(help="A CSV file's order, where 01/02/2024 leaves it open.")
]


def fit(
    database: Database,
    source: Source,
    target: Annotated[str, typer.Argument(help="The column to predict.")],
    budget: Annotated[str, typer.Option(help="How long to fit for.")] = "5 min",
    name: Annotated[str | None, typer.Option(help="The model's. Default: the source's.")] = None,
    options: Annotated[str, typer.Option(help="As in automl_fit: a JSON object.")] = "{}",
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
    dates: Dates = None,
) -> None:
    """Fit a model, save it in the database, and print its reference."""
    with command() as terminal:
        if Path(database).suffix.lower() in (".csv", ".tsv", ".parquet"):
            hint = f"Name a database to hold the model first: dbautoml fit models.duckdb {database}"
            raise InvalidArgument(f'"{database}" is not a database', hint)
        with dbautoml.connect(database, listener=terminal) as connection:
            staged = _stage(connection, terminal, source, encoding, decimal, dates)
            call = "SELECT automl_fit($1, $2, $3, $4, $5)"
            result = connection.execute(call, [staged, target, budget, name, options])
            ((reference,),) = result.fetchall()
        terminal.clear()
        print(reference)


def predict(
    database: Database,
    model: Annotated[str, typer.Argument(help="A name, or name@version.")],
    source: Source,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the CSV to this file.")
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add every class's probability, as JSON.")
    ] = False,
    reasons: Annotated[int, typer.Option(help="Add this many reasons for each row.")] = 0,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
    dates: Dates = None,
) -> None:
    """Print the source's rows with their predictions, as CSV."""
    from dbautoml.cli.results import show, write_csv
    from dbautoml.engines.staging import scored_rows

    with command() as terminal, open_existing(database, terminal) as connection:
        if output:
            check_output(output, database, source)
        staged = _stage(connection, terminal, source, encoding, decimal, dates)
        options = json.dumps({"probabilities": probabilities, "reasons": reasons})
        with scored_rows(connection, model, staged, options) as result:
            terminal.clear()
            if output is None:
                show(result, as_csv=True)
                return
            with output.open("w", encoding="utf-8", newline="") as file:
                write_csv(result, file)


def _stage(connection: Connection, terminal: Terminal, source: str, *hints: Any) -> str:
    from dbautoml.engines.duckdb.files import Hints
    from dbautoml.engines.staging import stage

    return stage(connection, source, Hints(*hints), terminal)
