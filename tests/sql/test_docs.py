"""Every SQL example in the README and the manual runs, and every link leads somewhere.

A page's blocks run in order, in the tests' usual database. One that begins `-- Postgres` or
`-- DuckDB` is for that engine.
"""

import re
import runpy
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import duckdb
import pytest
from markdown_it import MarkdownIt

import dbautoml
from dbautoml.engines.statements.tokens import statements

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))}
ENGINES = {"-- DuckDB": "duckdb", "-- Postgres": "postgres"}
ONLY_FOR = {"postgres.md": "postgres", "privileges.md": "postgres", "duckdb.md": "duckdb"}
# It needs a database with no extension.
RUN_BY = {"managed.md": "tests/jobs/test_managed.py"}
PRELUDES = {
    "README.md": """
        SELECT automl_drop('churn');
        CREATE TABLE churn AS SELECT tenure, monthly, plan, churned AS label FROM customers
    """
}
LOOKS_LIKE_SQL = re.compile(r"\b(SELECT|CREATE|INSERT|GRANT)\s")
SCHEDULER = re.compile(r"tcp://[\w.]+:\d+")


@cache
def parsed(page):
    return MarkdownIt().enable("table").parse(PAGES[page].read_text(encoding="utf-8"))


def blocks(page):
    """Each block of code, with its language."""
    return [(t.info, t.content) for t in parsed(page) if t.type in ("fence", "code_block")]


def sql_for(page, engine):
    def engine_of(block):
        return ENGINES.get(block.partition("\n")[0], ONLY_FOR.get(page, engine))

    return [code for kind, code in blocks(page) if kind == "sql" and engine_of(code) == engine]


def python_with_sql(page):
    return [code for kind, code in blocks(page) if kind == "python" and LOOKS_LIKE_SQL.search(code)]


def hurried(code):
    return re.sub(r"'\d+ (s|min)'", "'2 s'", code)


def test_the_reference_is_up_to_date():
    generated = runpy.run_path(str(ROOT / "docs/generate_reference.py"))["page"]()
    assert PAGES["reference.md"].read_text() == generated, "Run docs/generate_reference.py"


def test_no_sql_stands_where_no_test_would_run_it():
    for page in PAGES:
        for kind, code in blocks(page):
            assert kind in ("sql", "python") or not LOOKS_LIKE_SQL.search(code), (page, code)
    for page, test in RUN_BY.items():
        assert page in (ROOT / test).read_text()


@pytest.mark.parametrize(
    ("page", "db"),
    [
        (page, engine)
        for page in sorted(PAGES.keys() - RUN_BY.keys())
        for engine in ENGINES.values()
        if sql_for(page, engine)
    ],
    indirect=["db"],
)
def test_the_sql_runs(db, page, request):
    for block in [PRELUDES.get(page, ""), *sql_for(page, db.engine)]:
        if SCHEDULER.search(block):
            block = SCHEDULER.sub(request.getfixturevalue("scheduler"), block)
        for statement in statements(block):
            result = db.run(hurried(statement))
            if result.description:
                result.fetchall()


@pytest.fixture(scope="module")
def scheduler():
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize("page", sorted(filter(python_with_sql, PAGES)))
def test_the_sql_in_python_runs(duck, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    duck.run("COPY (SELECT plan, tenure, monthly AS amount FROM customers) TO 'sales.parquet'")
    duck.close()
    with ExitStack() as stack:
        names = {"dbautoml": dbautoml, "duckdb": duckdb}
        stack.callback(lambda: [each.close() for each in names.values() if hasattr(each, "raw")])
        for code in python_with_sql(page):
            exec(hurried(code), names)


def anchors(page):
    tokens = parsed(page)
    headings = (tokens[at + 1].content for at, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES))
def test_the_links_resolve(page):
    inline = (child for token in parsed(page) for child in token.children or ())
    for link in filter(None, (each.attrGet("href") or each.attrGet("src") for each in inline)):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            target = PAGES[page].parent / name if name else PAGES[page]
            assert target.exists(), link
            assert not anchor or anchor in anchors(target.name), link
