"""`dbautoml demo`: the whole product on a generated table, in embedded DuckDB."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

import dbautoml
from dbautoml.cli.report import write_report
from dbautoml.cli.shell import run_script
from dbautoml.cli.terminal import command


def demo(
    budget: Annotated[str, typer.Option(help="How long to fit for.")] = "12 s",
    output: Annotated[
        Path, typer.Option("--output", "-o", help="Where to write the report.")
    ] = Path("dbautoml-demo.html"),
) -> None:
    """Fit, score and report on a generated churn table in embedded DuckDB, in about 20 seconds."""
    from dbautoml.quoting import literal

    steps = {
        "6,000 past customers, as raw as they come:": "SELECT * FROM churn LIMIT 3",
        "One call fits a model:": f"SELECT automl_fit('churn', 'label', {literal(budget)})",
        "What it tried:": (
            "SELECT rank, model, score, weight FROM automl.leaderboard ORDER BY rank LIMIT 5"
        ),
        "Another scores new rows:": (
            "SELECT customer_id, contract, automl_predict('churn', *) AS prediction,\n"
            "       automl_predict_proba('churn', *) AS risk\n"
            "FROM customers ORDER BY risk DESC LIMIT 5"
        ),
        "Each prediction has its reasons:": (
            "SELECT customer_id, automl_reasons('churn', *, 2) FROM customers LIMIT 2"
        ),
        "A view keeps predictions live for a dashboard:": (
            "SELECT automl_create_view('churn', 'customers', 'customer_risk');\n"
            "SELECT contract, count(*) AS customers, round(avg(probability), 3) AS risk\n"
            "FROM customer_risk GROUP BY contract ORDER BY risk DESC"
        ),
    }
    with command() as terminal, dbautoml.connect(listener=terminal) as connection:
        connection.execute((files("dbautoml") / "sql" / "duckdb" / "demo.sql").read_text())
        for caption, script in steps.items():
            terminal.say(f"\n{caption}", "bold")
            terminal.say(f"{script};", "cyan")
            run_script(connection, terminal, script, as_csv=False)
        terminal.say("")
        write_report(connection, terminal, "churn", output)
        terminal.say("Try it on your own data with: dbautoml sql", "bold")
