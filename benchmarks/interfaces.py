"""Times every SQL function, command and Python entry point, on both engines and at two sizes.

    python benchmarks/interfaces.py [--only PATTERN] [--engines duckdb] [--rows 1000 100000]

The inputs are generated. It refuses to run while an interface has no case.
"""

import argparse
import compileall
import json
import re
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import print_header, print_row

import dbautoml
from dbautoml.cli import app
from dbautoml.engines.postgres.throwaway import throwaway_server
from dbautoml.quoting import literal
from dbautoml.scoring.native import warm_up
from dbautoml.udfs import functions

ENGINES = {"duckdb": "DuckDB", "postgres": "Postgres"}
DBAUTOML = [sys.executable, "-m", "dbautoml"]

# Fits skip their searches, so that they end when their work does, and not with their budget.
NO_SEARCH = {"skip": ["select", "rows", "features", "tune", "bagging", "stacking"], "folds": 1}
TREES = json.dumps(NO_SEARCH | {"algorithms": "lightgbm"})
LINEAR = json.dumps(NO_SEARCH | {"algorithms": "linear"})
FIT = f"('customers', 'churned', '10 min', 'grown', '{TREES}')"
SERIES = json.dumps({"series": "shop", "algorithms": ["ses", "hw_additive"]})
FIT_FORECAST = f"('sales', 'amount', 'day', 7, '10 min', 'sales', '{SERIES}')"

# Both engines draw the same numbers from a row's number.
DRAWS = ", ".join(f"abs(sin(i * {k}.37)) * 1e4 - floor(abs(sin(i * {k}.37)) * 1e4) AS u{k}"
                  for k in range(1, 11))  # fmt: skip
CUSTOMERS = f"""
    SELECT i AS id, floor(72 * u1)::int AS tenure, floor(2000 + 9000 * u2) / 100 AS monthly,
           u3 AS usage, u4 AS discount, floor(7 * u5)::int AS calls, u6 < 0.4 AS autopay,
           'plan ' || floor(4 * u7)::int AS plan, 'town ' || floor(200 * u8)::int AS town,
           DATE '2020-01-01' + floor(1500 * u9)::int AS signed_up,
           u2 - u1 + u3 * u5 + u7 / 2 + 2 * u10 > 1.9 AS churned
    FROM (SELECT i, {DRAWS} FROM generate_series({{}}, {{}}) AS numbers (i)) AS drawn
"""
SALES = """
    SELECT 'shop ' || floor(i / 100)::int AS shop, DATE '2024-01-01' + (i % 100)::int AS day,
           100 + floor(i / 100) + 9 * (i % 100 % 7) + 5 * sin(i * i / 7.0) AS amount
    FROM generate_series(0::bigint, {}::bigint - 1) AS numbers (i)
"""


@cache
def fixed_models():
    """Both engines score with these at every size, so that only the rows differ."""
    with dbautoml.connect() as duck:
        duck.execute(f"CREATE TABLE past AS {CUSTOMERS.format(-5000, -1)}")
        fit = "SELECT automl_export(automl_fit('past', $1, '10 min', $2, $3))"
        wanted = (("churned", "churn", TREES), ("monthly", "spend", LINEAR))
        return {each[1]: duck.execute(fit, each).fetchone()[0] for each in wanted}


class Site:
    """One engine's database with tables of one size, and files of the same rows."""

    def __init__(self, location, rows, folder):
        self.location, self.rows, self.folder = location, rows, folder
        self.is_postgres = location.startswith("postgresql://")
        self.done = set()
        customers = CUSTOMERS.format(1, rows)
        with dbautoml.connect() as duck:
            for suffix in ("csv", "parquet"):
                duck.execute(f"COPY ({customers}) TO {literal(str(folder / f'rows.{suffix}'))}")
        self.run(
            *["CREATE EXTENSION automl"] * self.is_postgres,
            f"CREATE TABLE customers AS {customers}",
            f"CREATE TABLE few AS {CUSTOMERS.format(1, max(rows // 100, 1))}",
            f"CREATE TABLE later AS {CUSTOMERS.format(rows + 1, 2 * rows)}",
            f"CREATE TABLE sales AS {SALES.format(rows)}",
            "CREATE UNIQUE INDEX by_id ON customers (id)",
            "ANALYZE",
        )
        for name, blob in fixed_models().items():
            self.connection.execute("SELECT automl_import($1, $2)", [name, blob])
        self.run("SELECT automl_profile('churn', 'customers')")

    @cached_property
    def connection(self):
        return dbautoml.connect(self.location, listener=lambda message: None)

    def disconnect(self):
        if connection := vars(self).pop("connection", None):
            connection.close()

    def run(self, *statements):
        for statement in statements:
            result = self.connection.execute(statement)
            if result.description:
                result.fetchall()

    def spawn(self, *command):
        if not self.is_postgres:
            self.disconnect()  # One process at a time has a DuckDB file.
        started = time.perf_counter()
        done = subprocess.run(command, cwd=self.folder, capture_output=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{command} failed: {(done.stderr or done.stdout).decode()}")
        return time.perf_counter() - started


@dataclass(frozen=True)
class Case:
    name: str  # It begins with its interface, in backquotes.
    measure: Callable[[Site], float]
    needs: str | None = None  # the case that makes what this one reads
    once: bool = False
    grows: bool = True
    engines: tuple[str, ...] = tuple(ENGINES)

    def seconds(self, site):
        """The best of three runs, or of as many as begin within a second."""
        if self.needs and self.needs not in site.done:
            next(case for case in CASES if case.name == self.needs).seconds(site)
        started, times = time.perf_counter(), []
        while not times or (not self.once and len(times) < 3 and time.perf_counter() < started + 1):
            times.append(self.measure(site))
        site.done.add(self.name)
        return min(times)


def sql(statement, *, name=None, before=(), after=(), **settings):
    def measure(site):
        site.run("SELECT 1", *before)
        started = time.perf_counter()
        site.run(statement)
        seconds = time.perf_counter() - started
        site.run(*after)
        return seconds

    return Case(name or f"`{re.search(r'automl_[a-z_]+', statement)[0]}`", measure, **settings)


def call(expression, **settings):
    return sql(f"SELECT {expression}", **settings)


def table(expression, **settings):
    return sql(f"SELECT * FROM {expression}", **settings)


def each_row(expression, source="customers"):
    return sql(f"SELECT count({expression}) FROM {source} c")


def undone(expression, *before, **settings):
    """In a transaction that is rolled back, so that it can be repeated and no job starts."""
    return call(expression, before=["BEGIN", *before], after=["ROLLBACK"], **settings)


def command(name, *arguments, **settings):
    def measure(site):
        return site.spawn(*DBAUTOML, *(site.location if a == "DB" else a for a in arguments))

    return Case(name, measure, **settings)


def python(name, code, **settings):
    """In a new process, whose start is included."""

    def measure(site):
        url = site.location if site.is_postgres else f"duckdb:///{site.location}"
        script = f"import dbautoml; location, url = {site.location!r}, {url!r}; {code}"
        return site.spawn(sys.executable, "-c", script)

    return Case(name, measure, grows=False, **settings)


def wait_for_a_fit(site):
    site.run(f"SELECT automl_fit_async('customers', 'churned', '10 min', 'waited', '{LINEAR}')")
    with ExitStack() as stack:
        if site.is_postgres:
            worker = [*DBAUTOML, "worker", site.location, "--once"]
            stack.enter_context(subprocess.Popen(worker, stderr=subprocess.DEVNULL))
        return call("automl_wait((SELECT max(id) FROM automl.jobs))").measure(site)


def import_a_blob(site):
    ((blob,),) = site.connection.execute("SELECT automl_export('grown@1')").fetchall()
    started = time.perf_counter()
    site.connection.execute("SELECT automl_import('copy', $1)", [blob]).fetchall()
    return time.perf_counter() - started


def installing(timed):
    """Without PL/Python, since the time of building an environment is that of its downloads."""

    def measure(site):
        site.run("CREATE DATABASE empty TEMPLATE template0")
        url = f"{site.location.rpartition('/')[0]}/empty"
        seconds = {
            "install": site.spawn(*DBAUTOML, "install", url, "--no-plpython"),
            "uninstall": site.spawn(*DBAUTOML, "uninstall", url),
        }
        site.run("DROP DATABASE empty")
        return seconds[timed]

    return Case(f"`dbautoml {timed}`, without PL/Python", measure, **FIXED, **POSTGRES)


FIXED, FITTED = {"grows": False}, {"needs": "`automl_fit`"}
FORECAST = {"needs": "`automl_fit_forecast`"}
DUCKDB, POSTGRES = {"engines": ("duckdb",)}, {"engines": ("postgres",)}
QUEUE, JOB = f"SELECT automl_fit_async{FIT}", "(SELECT max(id) FROM automl.jobs)"
COPY = "SELECT automl_import('copy', automl_export('churn'))"
VIEW = "automl_create_view('churn', 'customers', 'risk')"
ONE_ROW = "SELECT automl_predict('churn', *) FROM customers WHERE id = 7"

CASES = [
    call(f"automl_plan{FIT}", once=True),
    call(f"automl_fit{FIT}", once=True),
    call("automl_replay('grown@1')", once=True, **FITTED),
    call("automl_retrain('grown', NULL, 'later')", once=True, **FITTED),
    sql(ONE_ROW, name="`automl_predict`, one row by key"),
    each_row("automl_predict('churn', c)"),
    each_row("automl_predict_proba('churn', c)"),
    each_row("automl_probability('churn', c)"),
    each_row("automl_probabilities('churn', c)"),
    each_row("automl_predict_interval('spend', c)"),
    call("automl_score('churn', 'customers', 'scored')"),
    call(VIEW),
    sql(
        "SELECT count(prediction), avg(probability) FROM risk",
        name="`automl_create_view`: reading it",
        needs="`automl_create_view`",
    ),
    call("automl_to_sql('spend', 'customers')"),
    table("automl_evaluate('churn', 'customers')"),
    table("automl_confusion('churn', 'customers')"),
    table("automl_gains('churn', 'customers')"),
    table("""automl_threshold('churn', 'customers', '{"capacity": 50}')"""),
    table("automl_compare('churn', 'grown@1', 'customers')", **FITTED),
    table("automl_drift('churn', 'customers')"),
    each_row("automl_explain('churn', c)", "few"),
    each_row("automl_reasons('churn', c)", "few"),
    # Once, since a process keeps what these work out.
    table("automl_importance('grown@1')", once=True, **FITTED),
    table("automl_dependence('grown@1', 'tenure')", **FITTED),
    call("automl_report('grown@1')", once=True, **FITTED),
    call("automl_export('grown@1')", **FITTED),
    Case("`automl_import`", import_a_blob, once=True, **FITTED),
    undone("automl_profile('copy', 'customers')", COPY, once=True),
    undone("automl_promote('grown@1')", **FITTED),
    undone("automl_prune('grown', 1)", needs="`automl_replay`"),
    undone("automl_drop('grown')", **FITTED),
    call("automl_grant('churn', 'public')", **FIXED),
    call("automl_revoke('churn', 'public')", **FIXED),
    undone("automl_set('max_budget', '2 h')", **FIXED),
    call(f"automl_fit_forecast{FIT_FORECAST}", once=True),
    table("automl_forecast('sales', 'sales')", **FORECAST),
    table("automl_timeline('sales', 'sales')", **FORECAST),
    table("automl_backtest('sales')", **FORECAST),
    undone(f"automl_fit_async{FIT}"),
    undone(f"automl_fit_forecast_async{FIT_FORECAST}"),
    undone("automl_retrain_async('grown')", **FITTED),
    undone(f"automl_cancel({JOB})", QUEUE, **FIXED),
    undone(f"automl_resume({JOB})", QUEUE, f"SELECT automl_cancel({JOB})", **FIXED),
    Case("`automl_wait`, for a linear fit", wait_for_a_fit, once=True),
    command("`dbautoml --help`", "--help", **FIXED, **DUCKDB),
    command("`dbautoml sql`, `SELECT 1`", "sql", "DB", "-c", "SELECT 1", **FIXED),
    command(
        "`dbautoml fit`, linear, of CSV",
        *("fit", "DB", "rows.csv", "churned", "--options", LINEAR),
        once=True,
    ),
    command("`dbautoml predict`, CSV", "predict", "DB", "churn", "rows.csv", once=True),
    command("`dbautoml predict`, Parquet", "predict", "DB", "churn", "rows.parquet", once=True),
    command("`dbautoml report`", "report", "DB", "grown@1", once=True, **FITTED),
    command("`dbautoml export`", "export", "DB", "grown@1", "-o", "m.onnx", once=True, **FITTED),
    command("`dbautoml worker`, with no job", "worker", "DB", "--once", **FIXED, **POSTGRES),
    command("`dbautoml doctor`", "doctor", "DB", **FIXED),
    installing("install"),
    installing("uninstall"),
    command("`dbautoml demo`, with its 12 s fit", "demo", **FIXED, **DUCKDB),
    python("`import dbautoml`", "", **DUCKDB),
    python("`connect`", "dbautoml.connect(location)"),
    python("`connect`, and a first prediction", f"dbautoml.connect(location).execute({ONE_ROW!r})"),
    python("`register`", "import duckdb; dbautoml.register(duckdb.connect(location))", **DUCKDB),
    python("`create_engine`, and a connection", "dbautoml.create_engine(url).connect()"),
]


def untimed():
    """The interfaces that have no case."""
    commands = (f"dbautoml {each.callback.__name__}" for each in app.registered_commands)
    entry_points = (name for name in dbautoml.__all__ if name.islower())
    return {*functions(), *commands, *entry_points} - {case.name.split("`")[1] for case in CASES}


@contextmanager
def databases(engine):
    """Yields a function from a folder to the location of a new database."""
    if engine == "duckdb":
        yield lambda folder: str(folder / "shop.duckdb")
        return
    with throwaway_server() as server, dbautoml.connect(server.url()) as administrator:

        def create(folder):
            administrator.execute(f"CREATE DATABASE {folder.name}")
            return server.url(folder.name)

        yield create


def measure(cases, engine, sizes):
    """Seconds, by the case's name and the size."""
    found = {}
    with databases(engine) as create, TemporaryDirectory() as parent:
        for rows in sizes:
            (folder := Path(parent, f"rows_{rows}")).mkdir()
            site = Site(create(folder), rows, folder)
            for case in cases:
                if engine in case.engines and (case.grows or rows == sizes[0]):
                    found[case.name, rows] = seconds = case.seconds(site)
                    print(engine, rows, case.name, shown(seconds), file=sys.stderr)
            site.disconnect()
    return found


def shown(seconds):
    if seconds is None:
        return ""
    return f"{1000 * seconds:.{int(seconds < 0.01)}f} ms" if seconds < 1 else f"{seconds:.1f} s"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--rows", nargs=2, type=int, default=[1_000, 100_000])
    job = parser.parse_args()
    if missing := untimed():
        parser.error(f"no case times {', '.join(sorted(missing))}")
    # As in an installed package that has been used before.
    for folder in (*dbautoml.__path__, *dbautoml.udfs.__path__):
        compileall.compile_dir(folder, quiet=1)
    warm_up()

    cases = [case for case in CASES if re.search(job.only, case.name)]
    found = [measure(cases, engine, job.rows) for engine in job.engines]
    small, large = (f"{rows:,}" for rows in job.rows)
    columns = ((f"{ENGINES[engine]}, {small}", large, "Growth") for engine in job.engines)
    print_header("Interface", *(name for names in columns for name in names))
    for case in cases:
        cells = []
        for seconds in found:
            first, second = (seconds.get((case.name, rows)) for rows in job.rows)
            cells += [shown(first), shown(second), f"{second / first:.1f}" if second else ""]
        print_row(case.name, *cells)


if __name__ == "__main__":
    main()
