"""Time and peak memory of a fit on a very long table or a very wide one. Linux only."""

import argparse
import json
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import dbautoml

SHAPES = {"long": (10_000_000, 20), "wide": (10_000, 5_000)}
CELLS_AT_ONCE = 20_000_000


def write_table(path, rows, columns):
    """Five of the columns decide the label, and the rest are noise."""
    generator, writer = np.random.default_rng(0), None
    step = min(rows, CELLS_AT_ONCE // columns)
    for start in range(0, rows, step):
        x = generator.standard_normal((columns, min(step, rows - start)), np.float32)
        city = generator.integers(200, size=x.shape[1])
        risk = 2 * x[0] + x[1] * x[2] + np.abs(x[3]) + np.sin(city)
        made = {f"x{at}": column for at, column in enumerate(x)}
        made |= {"city": pa.array(city).cast(pa.string()), "y": generator.logistic(risk) > 1}
        writer = writer or pq.ParquetWriter(path, pa.table(made).schema)
        writer.write_table(pa.table(made))
    writer.close()


def proportional_memory(pid):
    """Bytes of a process and its descendants, with shared pages counted once."""
    total = 0
    with suppress(OSError, IndexError):
        total += 1024 * int(
            Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]
        )
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(map(proportional_memory, children.read_text().split()))
    return total


def measure(path, budget):
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.25):
            peak[0] = max(peak[0], proportional_memory(os.getpid()))

    with dbautoml.connect() as con:
        threading.Thread(target=watch, daemon=True).start()
        started = time.perf_counter()
        options = json.dumps({"memory": "4 GB"})
        con.execute("SELECT automl_fit($1, 'y', $2, 'large', $3)", [str(path), budget, options])
        seconds = time.perf_counter() - started
        done.set()
        (score,) = con.execute("SELECT score FROM automl.models").fetchone()
        print(f"{seconds:.1f} s, {peak[0] / 2**30:.2f} GB at peak, AUC {score:.3f}")
        for stage in con.execute("SELECT stage, seconds, decision FROM automl.stages").fetchall():
            print("  {:9} {:5.1f} s  {}".format(*stage))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--budget", default="60 s")
    asked = parser.parse_args()
    with TemporaryDirectory() as folder:
        write_table(path := Path(folder, "table.parquet"), *SHAPES[asked.shape])
        measure(path, asked.budget)


if __name__ == "__main__":
    main()
