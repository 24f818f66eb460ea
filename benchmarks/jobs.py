"""What a worker costs, against the same call inside the server, with LightGBM on telco_churn.

    python benchmarks/jobs.py DATA [--rows 100000]

It runs a throwaway server with two databases: one has the extension, and one has no PL/Python.
Rates are by the processor time of the server and the worker together.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from postgres import SETTINGS, load, repeated
from tables import read_tables
from timing import print_header, print_row

import dbautoml
from dbautoml.engines.postgres import managed
from dbautoml.engines.postgres.throwaway import throwaway_server

TREES = '{"algorithms": "lightgbm", "skip": ["tune", "stacking"], "folds": 2}'
VIEW_ROWS = 3_000


@contextmanager
def worker(url):
    command = [sys.executable, "-m", "dbautoml", "worker", url]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def processor_seconds(processes):
    """Of these processes and their children, alive or ended."""
    pids, ticks = {str(process.pid) for process in processes}, 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rpartition(") ")[2].split()
            if path.parent.name in pids or fields[1] in pids:
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def least_cost(processes, run):
    costs = []
    for _ in range(3):
        before = processor_seconds(processes)
        run()
        time.sleep(1)  # for a job's backends to end
        costs.append(processor_seconds(processes) - before)
    return min(costs)


def value(database, sql):
    return database.execute(sql).fetchone()[0]


def as_job(database, call):
    """Seconds from queuing to the start, and to the end, by the server's clock."""
    job = value(database, f"SELECT {call}")
    database.execute("SELECT automl_wait(%s)", [job])
    since = "extract(epoch FROM {} - submitted_at)::float8".format
    sql = f"SELECT {since('started_at')}, {since('finished_at')} FROM automl.jobs WHERE id = {job}"
    return database.execute(sql).fetchone()


def against_the_server(inside, outside, rows, cost):
    print_header(f"{rows:,} rows", "In the server, rows/s", "By a worker, rows/s", "Ratio")
    for function, arguments in (
        ("automl_evaluate", "('m', 'customers')"),
        ("automl_score", "('m', 'customers', 'scored')"),
    ):
        direct = cost(partial(inside.execute, f"SELECT * FROM {function}{arguments}"))
        queued = cost(partial(as_job, outside, f"{function}_async{arguments}"))
        rates = (f"{rows / seconds:,.0f}" for seconds in (direct, queued))
        print_row(f"`{function}`", *rates, f"{direct / queued:.2f}")
    promotions = [as_job(outside, "automl_promote_async('m@1')") for _ in range(20)]
    start, end = (1000 * statistics.median(each) for each in zip(*promotions, strict=True))
    print(
        f"\nAn idle worker starts a promotion after {start:.0f} ms and ends it at {end:.0f} ms.\n"
    )


def plain_views(database, cost):
    """The cost of keeping a plain-SQL view's constants in a table."""
    database.execute(f"CREATE TABLE few AS SELECT * FROM customers LIMIT {VIEW_ROWS}")
    database.execute("""SELECT automl_create_view('m', 'few', 'hidden', '{"sql": true}')""")
    function, query = value(database, "SELECT automl_to_sql('m', 'few')").split(";\n\n")
    database.execute(f"{function}; CREATE VIEW shown AS {query}".encode())
    print_header(f"Plain SQL of {len(function) / 1000:.0f} KB", "Rows/s")
    for name, view in (("Constants in the text", "shown"), ("Constants in a table", "hidden")):
        seconds = cost(partial(value, database, f"SELECT sum(probability) FROM {view}"))
        print_row(name, f"{VIEW_ROWS / seconds:,.0f}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data")
    parser.add_argument("--rows", type=int, default=100_000)
    arguments = parser.parse_args()
    (table,) = read_tables([arguments.data], ["telco_churn"])
    with throwaway_server(SETTINGS) as server, dbautoml.connect(server.url()) as inside:
        inside.execute("CREATE DATABASE cloud TEMPLATE template0")
        managed.install(url := server.url("cloud"), lambda line: None)
        with dbautoml.connect(url) as outside, worker(url) as process:
            for database in (inside, outside):
                load(database, "sample", table.folder / "train.parquet")
                database.execute(f"CREATE TABLE customers AS {repeated(database, arguments.rows)}")
                database.execute("VACUUM ANALYZE customers")
            inside.execute(
                "SELECT automl_fit('sample', %s, '60 s', 'm', %s)", [table.target, TREES]
            )
            blob = value(inside, "SELECT automl_export('m')")
            outside.execute("SELECT automl_import_async('m', %s)", [blob])
            cost = partial(least_cost, [server.process, process])
            against_the_server(inside, outside, arguments.rows, cost)
            plain_views(inside, cost)


if __name__ == "__main__":
    main()
