"""The manual's SQL runs. A block that begins `-- Postgres` or `-- DuckDB` is for that engine."""

import re
import runpy
from pathlib import Path

import pytest

from dbautoml.engines.statements.tokens import statements

DOCS = Path(__file__).parents[2] / "docs"
ONLY_FOR = {"postgres.md": "postgres", "privileges.md": "postgres", "duckdb.md": "duckdb"}
PAGES = ["reference.md", "scoring.md", "catalog.md", "bi-tools.md", *ONLY_FOR]
PAGES += ["fit.md", "evaluation.md", "explanations.md", "monitoring.md", "report.md"]
PAGES += ["jobs.md", "text.md", "forecasting.md", "tutorial.md"]


def test_the_reference_is_up_to_date():
    generated = runpy.run_path(str(DOCS / "generate_reference.py"))["page"]()
    assert (DOCS / "reference.md").read_text() == generated, "Run docs/generate_reference.py"


@pytest.mark.parametrize(
    ("page", "db"),
    [(page, db) for page in PAGES for db in ("duckdb", "postgres") if ONLY_FOR.get(page, db) == db],
    indirect=["db"],
)
def test_the_examples_run(db, page):
    other = "-- DuckDB" if db.engine == "postgres" else "-- Postgres"
    blocks = re.findall(r"```sql\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        for statement in [] if block.startswith(other) else statements(block):
            result = db.run(re.sub(r"'\d+ (s|min)'", "'2 s'", statement))
            if statement.startswith("SELECT"):
                result.fetchall()
