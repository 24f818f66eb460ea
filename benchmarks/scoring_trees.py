"""Scores tree models through DuckDB, beside onnxruntime on the blob and the library's own predict.

Ours is SQL in and out. The peers get their arrays ready in memory, and all use every core.
"""

import argparse
import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import catboost
import lightgbm
import numpy as np
import pyarrow as pa
from sklearn.ensemble import RandomForestRegressor
from timing import CORES, fastest, print_header, print_row, time_duckdb

from dbautoml.manifest import Column, Manifest
from dbautoml.scoring import model as m
from dbautoml.scoring.blob import write_blob
from dbautoml.scoring.stock import StockScorer

FEATURES = 28
TRAINING_ROWS = 40_000
# onnxruntime's speed is flat from 2,048 rows up.
STOCK_BATCH = 8192


def make_rows(count, seed):
    rng = np.random.default_rng(seed)
    # scikit-learn and CatBoost compare 32-bit floats, so the values are exact as those too.
    x = rng.normal(size=(count, FEATURES)).astype(np.float32).astype(np.float64)
    signal = np.sin(2 * x[:, :14]) * x[:, 14:] + np.abs(x[:, :14])
    return x, signal @ np.linspace(1, 0.1, 14) + rng.normal(size=count)


def joined(trees):
    """From each tree's features, thresholds, children and leaves, numbered within the tree."""
    features, thresholds, lefts, rights, leaves = zip(*trees, strict=True)
    sizes = np.array([len(each) for each in features])
    roots = np.cumsum(sizes) - sizes
    first_node, first_leaf = np.repeat(roots, sizes), np.repeat(roots + range(len(sizes)), sizes)
    left, right = (
        np.where(side < 0, side - first_leaf, side + first_node).astype(np.int32)
        for side in map(np.concatenate, (lefts, rights))
    )
    asked = np.concatenate(features).astype(np.int32), np.concatenate(thresholds)
    outputs = np.zeros(len(sizes), np.int32)
    return m.Trees(
        roots.astype(np.int32), outputs, *asked, left, right, np.concatenate(leaves)[:, None]
    )


def boosted(x, y, leaves):
    settings = {"num_leaves": leaves, "learning_rate": 0.05, "verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(x, y), 500)
    lines = [line.partition("=") for line in booster.model_to_string().splitlines()]
    fields = [
        [np.array(text.split(), np.float64) for name, _, text in lines if name == wanted]
        for wanted in ("split_feature", "threshold", "left_child", "right_child", "leaf_value")
    ]
    return joined(zip(*fields, strict=True)), 0.0, partial(booster.predict, num_threads=CORES)


def forest(x, y):
    fitted = RandomForestRegressor(
        100, max_leaf_nodes=2000, max_features=0.2, n_jobs=CORES, random_state=0
    )
    # A fit bins each feature for its forests, as the boosters do for themselves.
    fitted.fit(np.round(x * 32) / 32, y)
    trees = []
    for tree in (each.tree_ for each in fitted.estimators_):
        inner = tree.children_left >= 0
        number = np.where(inner, np.cumsum(inner) - 1, -np.cumsum(~inner))
        children = number[tree.children_left[inner]], number[tree.children_right[inner]]
        leaves = tree.value[~inner, 0, 0] / len(fitted.estimators_)
        trees.append((tree.feature[inner], tree.threshold[inner], *children, leaves))
    return joined(trees), 0.0, fitted.predict


def symmetric(x, y):
    fitted = catboost.CatBoostRegressor(1000, depth=6, verbose=False, allow_writing_files=False)
    fitted.fit(x, y)
    with TemporaryDirectory() as folder:
        fitted.save_model(path := f"{folder}/model.json", format="json")
        trees = json.loads(Path(path).read_text())["oblivious_trees"]
    features, borders = (
        np.array([[split[key] for split in tree["splits"]] for tree in trees], kind)
        for key, kind in (("float_feature_index", np.int32), ("border", np.float32))
    )
    values = np.array([tree["leaf_values"] for tree in trees])[..., None]
    body = m.SymmetricTrees(features, borders.astype(np.float64), values)
    return body, fitted.get_scale_and_bias()[1], partial(fitted.predict, thread_count=CORES)


MODELS = {
    "lightgbm-31": ("LightGBM, 500 trees of 31 leaves", partial(boosted, leaves=31)),
    "lightgbm-127": ("LightGBM, 500 trees of 127 leaves", partial(boosted, leaves=127)),
    "catboost": ("CatBoost, 1,000 trees of depth 6", symmetric),
    "forest": ("Random forest, 100 trees of 2,000 leaves", forest),
}


def as_blob(body, offset):
    columns = tuple(Column(f"x{number}", "number") for number in range(FEATURES))
    manifest = Manifest("regression", "y", "float", "DOUBLE", "rmse", columns)
    member = m.Member("trees", (body,), 1.0, np.array([offset]), "identity", 1.0)
    features = tuple(map(m.Value, range(FEATURES)))
    return write_blob(m.Model(manifest, features, (member,), -np.inf, np.inf, 1.0, np.zeros(1)))


def time_stock(blob, columns):
    stock, starts = StockScorer(blob, CORES), range(0, len(columns[0]), STOCK_BATCH)
    batches = [list(columns[:, start : start + STOCK_BATCH]) for start in starts]
    seconds, parts = fastest(lambda: [stock.score_columns(b, len(b[0])).values for b in batches])
    return seconds, np.concatenate(parts)[:, 0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--rows", type=int, default=1_000_000)
    job = parser.parse_args()

    x, _ = make_rows(job.rows, seed=1)
    columns = np.ascontiguousarray(x.T)
    rows = pa.table({f"x{number}": column for number, column in enumerate(columns)})
    print_header("Model", "DuckDB", "onnxruntime", "Ratio", "Own predict", "Ratio")
    for title, fit in map(MODELS.get, job.models):
        body, offset, predict = fit(*make_rows(TRAINING_ROWS, seed=0))
        blob = as_blob(body, offset)
        ours, scores = time_duckdb(blob, rows, "automl_predict")
        cells = [title, f"{ours:.2f} s"]
        for seconds, theirs in (time_stock(blob, columns), fastest(partial(predict, x))):
            np.testing.assert_allclose(scores, theirs, rtol=1e-6, atol=1e-6)
            cells += [f"{seconds:.2f} s", f"{seconds / ours:.1f}"]
        print_row(*cells)


if __name__ == "__main__":
    main()
