"""Loss against time: dbautoml through SQL, beside other AutoML systems.

Each run is cached, so that changing dbautoml does not mean running the peers again. A system is
written `name@seconds`. Ours may name variants, as in `dbautoml:only-lightgbm+random@30`.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from accuracy_report import plot, print_table
from postgres import load as load_into_postgres
from tables import CACHE, Table, read_tables

import dbautoml
from dbautoml.engines.postgres.throwaway import throwaway_server
from dbautoml.metrics import DEFAULT_METRICS, METRICS, Outcomes
from dbautoml.scoring.blob import read_manifest
from dbautoml.scoring.intervals import half_width
from dbautoml.training import algorithms

VARIANTS = {
    "": {},
    "postgres": {},
    **{
        f"no-{stage}": {"skip": [stage]}
        for stage in ("select", "rows", "features", "tune", "bagging", "stacking")
    },
    **{search: {"search": search} for search in ("random", "bayesian", "evolutionary")},
    **{f"only-{name}": {"algorithms": [name]} for name in algorithms.names()},
    "no-network": {"algorithms": [name for name in algorithms.names() if name != "network"]},
}
# Some peers look for other hosts, so they get a network with nothing but loopback.
ISOLATED = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
SERVERS = ExitStack()


@dataclass(frozen=True)
class System:
    name: str
    seconds: int

    @classmethod
    def parse(cls, text):
        name, seconds = text.rsplit("@", 1)
        return cls(name, int(seconds))

    def __str__(self):
        return f"{self.name}@{self.seconds}"


def resplit(table, seed):
    """A fresh split of the training file, so that design choices never see the test file."""
    folder = CACHE / "splits" / str(seed) / table.name
    if not folder.exists():
        rows = pq.read_table(table.folder / "train.parquet")
        order = np.random.default_rng(seed).permutation(len(rows))
        folder.mkdir(parents=True)
        pq.write_table(rows.take(order[len(rows) // 4 :]), folder / "train.parquet")
        pq.write_table(rows.take(order[: len(rows) // 4]), folder / "test.parquet")
    return Table(table.name, table.task, table.target, folder)


@cache
def postgres_url():
    return SERVERS.enter_context(throwaway_server()).url()


def load(con, name, rows, is_postgres):
    with NamedTemporaryFile(suffix=".parquet") as file:
        pq.write_table(rows, file.name)
        con.execute(f"DROP TABLE IF EXISTS {name}")
        if is_postgres:
            load_into_postgres(con, name, file.name)
        else:
            con.execute(f"CREATE TABLE {name} AS FROM read_parquet($1)", [file.name])


def predict(con, model, table, is_postgres):
    test = pq.read_table(table.folder / "test.parquet").drop_columns(table.target)
    # Postgres does not keep rows in the order that they were loaded.
    load(con, "test", test.append_column("row_number", pa.array(range(len(test)))), is_postgres)
    function = "automl_predict" if table.task == "regression" else "automl_probabilities"
    scored = con.execute(f"SELECT {function}($1, *) FROM test ORDER BY row_number", [model])
    return pa.Table.from_pylist([as_record(value) for (value,) in scored.fetchall()])


def run_ours(system, table, output, extra_options):
    variants = system.name.partition(":")[2].split("+")
    options = {"task": table.task, **extra_options}
    for variant in variants:
        options |= VARIANTS[variant]
    is_postgres = "postgres" in variants
    with dbautoml.connect(postgres_url() if is_postgres else ":memory:") as con:
        load(con, "train", pq.read_table(table.folder / "train.parquet"), is_postgres)
        started = time.perf_counter()
        arguments = [table.target, f"{system.seconds} s", table.name, json.dumps(options)]
        (model,) = con.execute("SELECT automl_fit('train', $1, $2, $3, $4)", arguments).fetchone()
        fit_seconds = time.perf_counter() - started
        predictions = predict(con, model, table, is_postgres)
        scores = "SELECT score, score_low, score_high FROM automl.models WHERE name = $1 AND active"
        reported = con.execute(scores, [table.name]).fetchone()
        trials = con.execute("SELECT count(*) FROM automl.trials WHERE name = $1", [table.name])
        run = {"fit_seconds": fit_seconds, "reported": reported, "trials": trials.fetchone()[0]}
        decisions = "SELECT stage, decision FROM automl.stages WHERE name = $1"
        run["stages"] = dict(con.execute(decisions, [table.name]).fetchall())
        (blob,) = con.execute("SELECT automl_export($1)", [model]).fetchone()
    output.mkdir(parents=True, exist_ok=True)
    (output / "model.onnx").write_bytes(blob)
    pq.write_table(predictions, output / "predictions.parquet")
    (output / "run.json").write_text(json.dumps(run))


def as_record(value):
    if isinstance(value, str):
        return json.loads(value)
    return value if isinstance(value, dict) else {"prediction": float(value)}


def run_peer(system, table, output, python):
    script = Path(__file__).parent / "peers" / "run.py"
    job = [system.name, table.folder, table.target, table.task, system.seconds, output]
    subprocess.run([*ISOLATED, python, script, *map(str, job)], stdout=subprocess.DEVNULL)


def measure(table, output):
    """A finished run's figures. The loss is 1 - AUC, log loss or RMSE."""
    run = json.loads((output / "run.json").read_text())
    predictions = pq.read_table(output / "predictions.parquet")
    actual = pq.read_table(table.folder / "test.parquet")[table.target]
    values = np.column_stack([column.to_numpy() for column in predictions.columns]) * 1.0
    if table.task != "regression":
        labels = actual.cast(pa.string()).to_pylist()
        actual = [predictions.column_names.index(label) for label in labels]
    metric = METRICS[DEFAULT_METRICS[table.task]]
    score = metric.measure(Outcomes(np.array(actual), values))
    if table.task == "regression" and (blob := output / "model.onnx").exists():
        width = half_width(read_manifest(blob.read_bytes()), 0.9)
        run["covered"] = np.mean(np.abs(values[:, 0] - np.array(actual)) <= width)
    return run | {"score": score, "loss": 1 - score if metric.higher_is_better else score}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="has manifest.json and tabular/<name>/*.parquet")
    parser.add_argument("systems", nargs="+", type=System.parse)
    parser.add_argument("--only", nargs="+", default=(), help="names of data sets")
    parser.add_argument("--split", type=int, help="seed of a fresh split of the training files")
    parser.add_argument("--threads", type=int, help="for dbautoml; all the cores by default")
    parser.add_argument("--peers", default=sys.executable, help="the peers' Python")
    parser.add_argument("--again", action="store_true", help="forget dbautoml's cached runs")
    parser.add_argument("--cached", action="store_true", help="run nothing; report what there is")
    parser.add_argument("--plot", type=Path)
    asked = parser.parse_args()

    tables = read_tables([asked.folder], asked.only)
    if asked.split is not None:
        tables = [resplit(table, asked.split) for table in tables]
    root = CACHE / ("test" if asked.split is None else f"split-{asked.split}")
    options = {"threads": asked.threads} if asked.threads else {}
    results = {system: {} for system in asked.systems}
    with SERVERS:
        for system in asked.systems:
            is_ours = system.name.startswith("dbautoml")
            for table in tables:
                output = root / system.name / str(system.seconds) / table.name
                if is_ours and asked.again:
                    shutil.rmtree(output, ignore_errors=True)
                if not (asked.cached or (output / "run.json").exists()):
                    print(f"{system} on {table.name}", file=sys.stderr)
                    if is_ours:
                        run_ours(system, table, output, options)
                    else:
                        run_peer(system, table, output, asked.peers)
                if (output / "run.json").exists():
                    results[system][table] = measure(table, output)
    print_table(tables, results)
    if asked.plot:
        plot(tables, results, asked.plot)


if __name__ == "__main__":
    main()
