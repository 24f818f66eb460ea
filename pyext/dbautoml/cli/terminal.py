"""Progress, notices and errors on standard error, so that standard output holds only results."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import dbautoml
from dbautoml.engines.failures import describe
from dbautoml.errors import InvalidArgument

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress as Bar

    from dbautoml.engines.duckdb.client import DuckDBConnection
    from dbautoml.engines.postgres.client import PostgresConnection
    from dbautoml.messages import Message

    Connection = DuckDBConnection | PostgresConnection

Database = Annotated[str, typer.Argument(help="A DuckDB file, or a postgresql:// URL.")]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """A table's text must not be able to steer the terminal."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


class Terminal:
    """A listener. It draws a live bar on a terminal, and writes plain lines anywhere else."""

    def __init__(self) -> None:
        self._bar: Bar | None = None

    @cached_property
    def _console(self) -> Console:
        from rich.console import Console

        return Console(stderr=True, markup=False, highlight=False, emoji=False)

    def __call__(self, message: Message) -> None:
        from dbautoml.messages import Notice, as_line

        if isinstance(message, Notice):
            self.clear()
            prefix, style = ("Warning: ", "yellow") if message.warning else ("", None)
            self.say(prefix + message.text, style)
        elif self._console.is_terminal:
            bar = self._bar or self._start_bar()
            text = printable(f"{message.stage}: {message.message}")
            bar.update(bar.task_ids[0], completed=message.fraction, description=text)
        else:
            self.say(as_line(message))

    def _start_bar(self) -> Bar:
        from rich import progress
        from rich.table import Column

        line = Column(no_wrap=True, overflow="ellipsis", ratio=1)
        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.BarColumn(20),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False, table_column=line),
            console=self._console,
            transient=True,
            expand=True,
            refresh_per_second=4,
        )
        self._bar.add_task("", total=1)
        self._bar.start()
        return self._bar

    def clear(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def say(self, text: str, style: str | None = None) -> None:
        self._console.print(printable(text), style=style, soft_wrap=True)

    def explain(self, error: BaseException) -> None:
        """Shows an expected error in a line, and raises any other."""
        self.clear()
        text = "Cancelled" if was_interrupted(error) else describe(error)
        if text is None:
            raise error
        self.say(f"Error: {text}", "red")


def was_interrupted(error: BaseException) -> bool:
    causes = (error, error.__cause__, error.__context__)
    return any(isinstance(cause, KeyboardInterrupt) for cause in causes)


@contextmanager
def command() -> Iterator[Terminal]:
    """Ends a command that fails with one line and a status, not a traceback."""
    terminal = Terminal()
    try:
        yield terminal
    except BrokenPipeError:
        sys.stdout = None  # The reader has left, as `head` does.
    except (Exception, KeyboardInterrupt) as error:
        terminal.explain(error)
        raise typer.Exit(130 if was_interrupted(error) else 1) from None
    finally:
        terminal.clear()


def check_output(output: Path, database: str, source: str | None = None) -> None:
    for noun, path in {"database": database, "source": source}.items():
        if path and output.exists() and os.path.exists(path) and output.samefile(path):
            raise InvalidArgument(f'"{output}" is the {noun} itself')


def open_existing(database: str, terminal: Terminal) -> Connection:
    """For a command that only reads: a mistyped path must not create an empty database."""
    if "://" in database:
        return dbautoml.connect(database, listener=terminal)
    if not Path(database).is_file():
        raise InvalidArgument(f'No such database file: "{database}"')
    return dbautoml.connect(database, listener=terminal, read_only=True)
