"""What the scoring benchmarks share."""

import os
import time

import numpy as np

CORES = len(os.sched_getaffinity(0))


def fastest(run, seconds=3.0, most=5):
    """The shortest of up to `most` runs, as many as fit in `seconds`; and the last result."""
    times = []
    while len(times) < most and sum(times) < seconds:
        started = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - started)
    return min(times), result


def time_duckdb(blob, rows, function):
    """Seconds from a table in DuckDB to a table of its scores, and the scores."""
    import dbautoml  # The peers' environment uses this file too, and does not have the package.

    with dbautoml.connect(":memory:") as database:
        database.execute(f"SET threads = {CORES}")
        database.register("arrow_rows", rows)
        database.execute("CREATE TABLE source_rows AS FROM arrow_rows")
        database.execute("SELECT automl_import('m', ?)", [blob])
        scored = f"SELECT {function}('m', source_rows) AS score FROM source_rows"
        database.execute(f"{scored} LIMIT 1").fetchall()
        seconds, _ = fastest(lambda: database.execute(f"CREATE OR REPLACE TABLE out AS {scored}"))
        return seconds, np.array([score for (score,) in database.execute("FROM out").fetchall()])


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*names):
    print_row(*names)
    print_row(*["---"] * len(names))
