"""Scoring in Postgres, on a throwaway server, with the default model of telco_churn.

    python benchmarks/postgres.py DATA batch
    python benchmarks/postgres.py DATA lookup [--peer PYTHON --predictor FOLDER]
    python benchmarks/postgres.py DATA transport
    python benchmarks/postgres.py DATA memory

The first run fits the model, for 60 s, and keeps it in cache/.
"""

import argparse
import math
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import psycopg
from tables import CACHE, read_tables
from timing import CORES, fastest, print_header, print_row

import dbautoml
from dbautoml.engines.postgres.throwaway import throwaway_server
from dbautoml.manifest import NULL_TEXT
from dbautoml.scoring.blob import read_manifest

SETTINGS = {"shared_buffers": "512MB", "max_wal_size": "8GB"}
TYPES = {"DOUBLE": "float8", "FLOAT": "float4", "TINYINT": "int2"}
LOOKUP = "SELECT prediction, probability FROM risk WHERE row_id = {}"


def default_model(table):
    path = CACHE / "postgres" / f"{table.name}.onnx"
    if not path.exists():
        with dbautoml.connect() as duck:
            fit = "SELECT automl_export(automl_fit(?, ?, '60 s'))"
            ((blob,),) = duck.execute(
                fit, [str(table.folder / "train.parquet"), table.target]
            ).fetchall()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(blob)
    return path.read_bytes()


def load(database, name, parquet):
    with dbautoml.connect() as duck:
        rows = duck.read_parquet(str(parquet))
        kinds = (TYPES.get(str(kind), str(kind)) for kind in rows.types)
        columns = ", ".join(f'"{c}" {kind}' for c, kind in zip(rows.columns, kinds, strict=True))
        database.execute(f"CREATE TABLE {name} ({columns})")
        with database.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in rows.fetchall():
                copy.write_row(row)


def repeated(database, rows):
    """A query for the sample, repeated to this many rows."""
    (size,) = database.execute("SELECT count(*) FROM sample").fetchone()
    copies = f"generate_series(1, {math.ceil(rows / size)}) copies"
    return f"SELECT row_number() OVER () AS row_id, s.* FROM {copies}, sample s LIMIT {rows}"


def make_customers(database, rows):
    database.execute(f"CREATE TABLE customers AS {repeated(database, rows)}")
    database.execute("ALTER TABLE customers ADD PRIMARY KEY (row_id)")
    database.execute("VACUUM ANALYZE customers")
    database.execute("SELECT automl_create_view('m', 'customers', 'risk')")


def usual_script(url, blob):
    """Fetch with psycopg, score with onnxruntime on every core, and COPY back."""
    manifest, options = read_manifest(blob), onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    model = onnxruntime.InferenceSession(blob, options)
    with psycopg.connect(url) as reader, psycopg.connect(url) as writer:
        writer.execute(
            "CREATE TABLE by_script (LIKE customers, prediction text, "
            "probability float8, version text)"
        )
        rows = reader.cursor("rows", binary=True).execute("SELECT * FROM customers")
        names = [column.name for column in rows.description]
        with writer.cursor().copy("COPY by_script FROM STDIN") as copy:
            while batch := rows.fetchmany(10_000):
                values = dict(zip(names, zip(*batch, strict=True), strict=True))
                feed = {c.name: tensor(values[c.name], c.kind) for c in manifest.columns}
                labels, probabilities = model.run(None, feed)
                for row, *added in zip(batch, labels, probabilities[:, 1].tolist(), strict=True):
                    copy.write_row((*row, *added, "m@1"))


def tensor(values, kind):
    if kind == "category":
        column = np.array([NULL_TEXT if v is None else str(v) for v in values], object)
    else:
        column = np.array([None if v == " " else v for v in values], float)
    return column.reshape(-1, 1)


def batch(server, database, blob, arguments, rows=200_000):
    make_customers(database, rows)

    def timed(table, run):
        def afresh():
            database.execute(f"DROP TABLE IF EXISTS {table}")
            run()

        return fastest(afresh, seconds=10, most=3)[0]

    def score():
        with psycopg.connect(server.url()) as new:
            new.execute("SELECT automl_score('m', 'customers', 'scored')")

    seconds = {
        "psycopg, onnxruntime, COPY": timed("by_script", lambda: usual_script(server.url(), blob)),
        "`automl_score`, on a new connection": timed("scored", score),
        "`CREATE TABLE AS` from a live view": timed(
            "copied", lambda: database.execute("CREATE TABLE copied AS SELECT * FROM risk")
        ),
    }
    gap = (
        "SELECT max(abs(a.probability - b.probability)) "
        "FROM scored a JOIN by_script b USING (row_id)"
    )
    assert database.execute(gap).fetchone()[0] < 1e-6
    print_header(f"{rows:,} rows", "Rows a second", "Against the script")
    for name, taken in seconds.items():
        print_row(name, f"{rows / taken:,.0f}", f"{next(iter(seconds.values())) / taken:.1f}x")


def pgbench_milliseconds(server, statement, rows, seconds=8):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "script").write_text(f"\\set id random(1, {rows})\n{statement};\n")
        command = [server.bin / "pgbench", "-n", "-M", "prepared", "-f", "script", "-l"]
        command += ["-T", str(seconds), server.url()]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return np.loadtxt(next(Path(folder).glob("pgbench_log*")), usecols=2) / 1000


def megabytes(backend, field):
    status = Path(f"/proc/{backend.info.backend_pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024


def first_call(server):
    """Seconds, and the private memory that it adds to the backend."""
    with psycopg.connect(server.url()) as new:
        new.execute("SELECT * FROM customers WHERE row_id = 1")
        before, started = megabytes(new, "RssAnon"), time.perf_counter()
        new.execute(LOOKUP.format(1))
        return time.perf_counter() - started, megabytes(new, "RssAnon") - before


def lookup(server, database, blob, arguments, rows=100_000):
    make_customers(database, rows)
    bare = "SELECT * FROM customers WHERE row_id = :id"
    timings = {
        "The row alone, with no model": pgbench_milliseconds(server, bare, rows, seconds=2),
        "Prediction and probability from a view": pgbench_milliseconds(
            server, LOOKUP.format(":id"), rows
        ),
    }
    if arguments.peer:
        script = Path(__file__).parent / "peers" / "one_row.py"
        command = [
            arguments.peer,
            script,
            arguments.predictor,
            arguments.table.folder / "test.parquet",
        ]
        printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        timings["AutoGluon's `predict` of one row, in its own process"] = np.array(
            printed.split(), float
        )
    print_header("One row", "p50 (ms)", "p99 (ms)")
    for name, milliseconds in timings.items():
        print_row(name, *(f"{value:.3g}" for value in np.percentile(milliseconds, [50, 99])))
    seconds, added = np.median([first_call(server) for _ in range(7)], axis=0)
    print(f"\nFirst call on a new connection: {seconds:.2f} s, adding {added:.0f} MB")
    print(f"The model: {len(blob) / 2**20:.1f} MB")


def transport(server, database, blob, arguments, rows=30_000):
    """Where a scalar call's time goes."""
    make_customers(database, rows)
    database.execute("SET max_parallel_workers_per_gather = 0; SET jit = off")
    steps = {
        "The row as JSON": "count(automl.row_json(c)) FROM customers c",
        "Finding the version and checking rights": "count(automl.serve('m')) FROM customers",
        "`automl_predict_proba`": "count(automl_predict_proba('m', c)) FROM customers c",
        "A view's probability": "count(probability) FROM risk",
        "A view's prediction and probability": "count(prediction), count(probability) FROM risk",
    }
    print_header("Step", "µs a row")
    for name, query in steps.items():
        seconds, _ = fastest(lambda query=query: database.execute(f"SELECT {query}"), most=3)
        print_row(name, f"{seconds / rows * 1e6:.1f}")


def memory(server, database, blob, arguments):
    print_header("Rows", "Most private memory of the backend (MB)")
    for rows in (1_000_000, 10_000_000):
        database.execute(f"CREATE OR REPLACE VIEW many AS {repeated(database, rows)}")
        with psycopg.connect(server.url()) as new:
            new.pgconn.send_query(b"SELECT automl_score('m', 'many', 'scored')")
            peak = 0
            while new.pgconn.consume_input() or new.pgconn.is_busy():
                peak = max(peak, megabytes(new, "RssAnon"))
                time.sleep(0.05)
            assert int(new.pgconn.get_result().get_value(0, 0)) == rows
            new.pgconn.get_result()
        database.execute("DROP TABLE scored")
        print_row(f"{rows:,}", f"{peak:.0f}")


def main():
    parts = {part.__name__: part for part in (batch, lookup, transport, memory)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data")
    parser.add_argument("part", choices=parts)
    parser.add_argument("--peer", help="a Python that has AutoGluon")
    parser.add_argument("--predictor", help="the folder of AutoGluon's default telco_churn model")
    arguments = parser.parse_args()
    (arguments.table,) = read_tables([arguments.data], ["telco_churn"])
    blob = default_model(arguments.table)
    with throwaway_server(SETTINGS) as server, dbautoml.connect(server.url()) as database:
        load(database, "sample", arguments.table.folder / "test.parquet")
        database.execute("SELECT automl_import('m', %s)", [blob])
        parts[arguments.part](server, database, blob, arguments)


if __name__ == "__main__":
    main()
