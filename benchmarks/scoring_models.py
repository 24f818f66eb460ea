"""Rows per second of our default models through DuckDB, beside AutoGluon's default preset.

Both models come from the accuracy benchmark's cache. Ours is SQL in and out; AutoGluon gets a
DataFrame, with its models in memory. Both use every core.
"""

import argparse
import subprocess
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq
from tables import CACHE, read_tables
from timing import print_header, print_row, time_duckdb

from dbautoml.scoring.stock import StockScorer

# Some peers look for other hosts, so they run with only a loopback interface.
OFFLINE = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
CHECKED_ROWS = 500


def repeated(table, count):
    rows = pq.read_table(table.folder / "test.parquet").drop_columns(table.target)
    return rows.take(np.arange(count) % len(rows))


def time_ours(blob, rows, task):
    """Having checked that the scores are onnxruntime's."""
    seconds, scores = time_duckdb(
        blob, rows, "automl_predict" if task == "regression" else "automl_probability"
    )
    stock = StockScorer(blob).score(rows[:CHECKED_ROWS])
    shown = stock.classes if task == "multiclass" else -1
    np.testing.assert_allclose(
        scores[:CHECKED_ROWS], stock.values[range(len(stock.values)), shown], 1e-6, 1e-9
    )
    return seconds


def time_autogluon(python, predictor, rows):
    with TemporaryDirectory() as folder:
        pq.write_table(rows, path := Path(folder, "rows.parquet"))
        script = Path(__file__).parent / "peers" / "predict.py"
        return float(
            subprocess.check_output([*OFFLINE, python, script, predictor, path]).split()[-1]
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder of data sets")
    parser.add_argument("--peers-python", required=True, help="a Python that has AutoGluon")
    parser.add_argument("--ours", type=Path, default=CACHE / "test/dbautoml/30")
    parser.add_argument("--theirs", type=Path, default=CACHE / "test/autogluon-default/60")
    parser.add_argument("--only", nargs="+", default=())
    parser.add_argument("--rows", type=int, default=100_000)
    job = parser.parse_args()

    print_header("Data set", "dbautoml, rows/s", "AutoGluon, rows/s", "Ratio")
    ratios = []
    for table in read_tables([job.data], job.only):
        rows = repeated(table, job.rows)
        ours = time_ours((job.ours / table.name / "model.onnx").read_bytes(), rows, table.task)
        theirs = time_autogluon(job.peers_python, job.theirs / table.name / "model", rows)
        ratios.append(theirs / ours)
        speeds = (f"{job.rows / seconds:,.0f}" for seconds in (ours, theirs))
        print_row(table.name, *speeds, f"{ratios[-1]:.1f}")
    print_row("Geometric mean", "", "", f"{geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    main()
