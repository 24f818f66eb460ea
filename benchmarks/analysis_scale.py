"""Time and memory of evaluation and drift on large tables. Linux only.

    uv run benchmarks/analysis_scale.py duckdb|postgres [--rows N]

The model is fitted on other rows of the same generator, so nothing should drift.
"""

import argparse
import os
import re
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from timing import print_header, print_row

import dbautoml
from dbautoml.engines.postgres.throwaway import throwaway_server

TABLE = """
    CREATE TABLE {name} AS
    SELECT a, b, c, d, plan, a + b * c + random() > 1.3 AS label FROM (
        SELECT random() AS a, random() AS b, random() AS c, floor(9 * random()) AS d,
               CASE WHEN random() < 0.3 THEN 'basic' ELSE 'plus' END AS plan
        FROM generate_series(1, {rows})
    ) AS drawn
"""
OPTIONS = '{"algorithms": ["lightgbm", "linear"], "skip": ["tune", "stacking"], "folds": 3}'


def own_memory(process):
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1024


def watch(database, process, query):
    """The rows, the seconds, and the most that the process's memory grew, in MB."""
    readings, done = [own_memory(process)], threading.Event()

    def sample():
        while not done.wait(0.01):
            readings.append(own_memory(process))

    threading.Thread(target=sample).start()
    started = time.perf_counter()
    try:
        rows = database.execute(query).fetchall()
    finally:
        done.set()
    return rows, time.perf_counter() - started, max(readings) - readings[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["duckdb", "postgres"])
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        if arguments.engine == "postgres":
            database = dbautoml.connect(stack.enter_context(throwaway_server()).url())
            ((process,),) = database.execute("SELECT pg_backend_pid()").fetchall()
        else:
            database, process = dbautoml.connect(), os.getpid()
        stack.enter_context(database)
        database.execute(TABLE.format(name="past", rows=5_000))
        database.execute("SELECT automl_fit('past', 'label', '20 s', 'm', ?)", [OPTIONS])
        database.execute("SELECT * FROM automl_evaluate('m', 'past')").fetchall()
        print_header("Function", "Rows", "Seconds", "Memory added, MB", "First row")
        for rows in (arguments.rows // 10, arguments.rows):
            database.execute(TABLE.format(name=f"t{rows}", rows=rows))
            for function in ("automl_evaluate", "automl_drift"):
                query = f"SELECT * FROM {function}('m', 't{rows}')"
                result, seconds, memory = watch(database, process, query)
                print_row(
                    function, f"{rows:,}", f"{seconds:.1f}", f"{memory:.0f}", str(result[0][:3])
                )


if __name__ == "__main__":
    main()
