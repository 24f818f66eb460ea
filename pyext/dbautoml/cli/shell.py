"""`dbautoml sql`: a shell, or one script."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

import dbautoml
from dbautoml.cli.terminal import Database, Terminal, command

if TYPE_CHECKING:
    from dbautoml.cli.terminal import Connection

_QUIT = {"\\q", ".quit", ".exit", "quit", "exit"}
_GREETING = """\
End a statement with a semicolon. Ctrl-C cancels one, and Ctrl-D leaves. For example:
  SELECT automl_fit('customers.csv', 'churned', '1 min');
  SELECT *, automl_predict('customers', *) FROM 'new_customers.csv';"""


def sql(
    database: Database = ":memory:",
    script: Annotated[
        list[str] | None, typer.Option("--command", "-c", help="Run this SQL and leave.")
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print results as CSV.")] = False,
) -> None:
    """Run SQL with live progress: a shell, or a script from -c or standard input."""
    with command() as terminal, dbautoml.connect(database, listener=terminal) as connection:
        if script or not sys.stdin.isatty():
            for each in script or [sys.stdin.read()]:
                run_script(connection, terminal, each, as_csv=csv)
        else:
            _converse(connection, terminal, csv)


def run_script(connection: Connection, terminal: Terminal, script: str, *, as_csv: bool) -> None:
    from dbautoml.cli.results import show
    from dbautoml.engines.statements.tokens import returns_rows, statements

    for statement in statements(script):
        result = connection.execute(statement)
        terminal.clear()
        if returns_rows(statement):
            show(result, as_csv=as_csv)
        sys.stdout.flush()


def _converse(connection: Connection, terminal: Terminal, as_csv: bool) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401 - importing it gives `input` editing and a history

    terminal.say(_GREETING)
    while True:
        try:
            if (script := _read_script()) is None:
                return
        except KeyboardInterrupt:
            print()
            continue
        try:
            run_script(connection, terminal, script, as_csv=as_csv)
        except (Exception, KeyboardInterrupt) as error:
            terminal.explain(error)


def _read_script() -> str | None:
    """Lines up to a final semicolon; None where the user leaves."""
    from dbautoml.engines.statements.tokens import parse

    script = ""
    while True:
        try:
            script += input("     ...> " if script else "dbautoml> ") + "\n"
        except EOFError:
            print()
            return None
        if script.strip().rstrip(";").lower() in _QUIT:
            return None
        nodes = parse(script).children
        if not nodes or nodes[-1].key == ";":
            return script
