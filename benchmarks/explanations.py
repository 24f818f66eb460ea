"""automl_explain against shap's KernelExplainer over onnxruntime, at equal error.

    uv run --with shap benchmarks/explanations.py DATA [TABLE ...]

Both explain the same test rows with the same model and background rows, and both are held to
Shapley values found by scoring every coalition. KernelExplainer's sample grows until its error is
as small as ours, and its time at exactly our error is interpolated. Models are fitted once, and
kept in the cache folder.
"""

import argparse
import json
import logging
import time
import warnings
from math import comb

import numpy as np
import pyarrow.parquet as pq
from tables import CACHE, read_tables
from timing import fastest, print_header, print_row

import dbautoml
from dbautoml.analysis.background import Background
from dbautoml.analysis.frame import Frame
from dbautoml.analysis.snapshot import EXAMPLES_FILE, Kept
from dbautoml.scoring.runtime import open_session
from dbautoml.scoring.scorer import Scorer

MOST_COLUMNS = 14
ROUNDING = 1e-9


def fitted(database, table, budget):
    if not database.execute("FROM automl.models WHERE name = ?", [table.name]).fetchall():
        arguments = [str(table.folder / "train.parquet"), table.target, budget, table.name]
        database.execute("SELECT automl_fit(?, ?, ?, ?)", arguments)
    query = "SELECT file, content FROM automl.stored_files WHERE name = ?"
    return dict(database.execute(query, [table.name]).fetchall())


def exact(scorer, background, row, output):
    columns = len(row)
    members = (np.arange(2**columns) >> np.arange(columns)[:, None]) & 1 == 1
    worth = np.mean(
        [
            background.with_cells(np.where(members, row[:, None], start[:, None]))
            .score(scorer)
            .values[:, output]
            for start in background.cells.T
        ],
        axis=0,
    )
    chances = np.array([1 / (columns * comb(columns - 1, size)) for size in range(columns)])
    sizes = members.sum(axis=0)
    return [((worth[has] - worth[~has]) * chances[sizes[~has]]).sum() for has in members]


def over_onnxruntime(blob, frame, output):
    session = open_session(blob, threads=0)  # as many as there are cores
    texts = {at: np.array(levels.to_pylist(), object) for at, levels in frame.levels.items()}
    last = session.get_outputs()[-1].name

    def predict(rows):
        feed = {
            column.name: texts[at][rows[:, [at]].astype(int)] if at in texts else rows[:, [at]]
            for at, column in enumerate(frame.columns)
        }
        return session.run([last], feed)[0].reshape(len(rows), -1)[:, output]

    return predict


def error(values, truth):
    """Root mean square, relative to that of the exact values."""
    return float(np.linalg.norm(values - truth) / np.linalg.norm(truth))


def kernel_explainer(predict, background, rows, truth, wanted):
    """Seconds to reach the wanted error, the sample that passed it, and that sample's error."""
    import shap

    logging.getLogger("shap").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "Linear regression equation is singular")
    explainer, columns = shap.KernelExplainer(predict, background), rows.shape[1]
    samples, earlier = 2 * columns + 2, None
    while True:
        np.random.seed(0)
        started = time.perf_counter()
        values = explainer.shap_values(rows, nsamples=samples, l1_reg=False, silent=True)
        seconds, reached = time.perf_counter() - started, max(error(values, truth), ROUNDING)
        if reached <= max(wanted, ROUNDING) or samples >= 2**columns - 2:
            if earlier and reached <= wanted:
                logs = np.log([[reached, earlier[0]], [seconds, earlier[1]]])
                seconds = np.exp(np.interp(np.log(wanted), *logs))
            return seconds, samples, reached
        samples, earlier = min(2 * samples, 2**columns - 2), (reached, seconds)


def measure(database, table, files, count):
    scorer = Scorer(files["model"])
    columns, output = scorer.manifest.columns, max(len(scorer.manifest.classes) - 1, 0)
    label = scorer.manifest.classes[-1] if scorer.manifest.classes else None
    test = pq.read_table(table.folder / "test.parquet").slice(0, count)
    database.register("test_rows", test)
    query = "SELECT automl_explain(?, test_rows, ?) FROM test_rows"
    seconds, answers = fastest(lambda: database.execute(query, [table.name, label]).fetchall())
    parts = [json.loads(answer)["contributions"] for (answer,) in answers]
    ours = np.array([[part[column.name] for column in columns] for part in parts])

    chosen = Background.choose(scorer, Kept.read(files[EXAMPLES_FILE])).rows
    both = chosen.followed_by(Frame.read(test, columns))
    background, rows = both.take(slice(len(chosen))), both.cells.T[len(chosen) :]
    truth = np.array([exact(scorer, background, row, output) for row in rows])
    predict = over_onnxruntime(files["model"], both, output)
    wanted = error(ours, truth)
    theirs, samples, _ = kernel_explainer(predict, background.cells.T, rows, truth, wanted)
    per_row = [f"{1000 * each / count:.3g}" for each in (seconds, theirs)]
    figures = [len(columns), f"{wanted:.1%}", *per_row, samples, f"{theirs / seconds:.1f}"]
    print_row(table.name, *map(str, figures))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--budget", default="20 s")
    parser.add_argument("--rows", type=int, default=20, help="0 only fits")
    arguments = parser.parse_args()
    CACHE.mkdir(exist_ok=True)
    print_header("Table", "Columns", "Error", "Ours, ms", "shap, ms", "shap's sample", "Ratio")
    with dbautoml.connect(CACHE / "explanations.duckdb") as database:
        for table in read_tables([arguments.data], arguments.tables):
            if len(pq.read_schema(table.folder / "train.parquet")) <= MOST_COLUMNS + 1:
                files = fitted(database, table, arguments.budget)
                if arguments.rows:
                    measure(database, table, files, arguments.rows)


if __name__ == "__main__":
    main()
