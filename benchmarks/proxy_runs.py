"""Out-of-fold predictions of single configurations on training files, cached on disk."""

import hashlib
import json
import time
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tables import CACHE

from dbautoml.options import FitOptions
from dbautoml.training.candidates import baseline
from dbautoml.training.data.reading import make_dataset, read_table
from dbautoml.training.interactions import add_interactions, find_interactions
from dbautoml.training.request import FitRequest
from dbautoml.training.trials import Trial, run_trial

MOST_ROWS = 12_000
SECONDS = 3
# Three folds, of which a table with more rows than this needs only one.
HOLDOUT_FROM = 6_000


@dataclass(frozen=True)
class ProxyRun:
    scores: np.ndarray
    loss: float
    seconds: float
    latency: float


@cache
def prepared(table):
    rows = pq.read_table(table.folder / "train.parquet")
    rows = rows.take(np.random.default_rng(0).permutation(len(rows))[:MOST_ROWS])
    labels, options = rows[table.target].cast(pa.string()), FitOptions(task=table.task, folds=3)
    reading = read_table(FitRequest(rows, table.target, labels, "", len(rows), options, 0, 60))
    splits = replace(reading.splits, holdout=len(rows) > HOLDOUT_FROM)
    dataset = make_dataset(replace(reading, splits=splits))
    if len(dataset) < 1_000:
        return dataset
    return add_interactions(dataset, find_interactions(dataset, len(dataset), 30, 60))


def proxy_run(table, config):
    """A run that fails counts as the baseline."""
    key = hashlib.sha1(json.dumps([config.params, config.effort], sort_keys=True).encode())
    path = CACHE / "proxies" / config.algorithm / f"{table.name}-{key.hexdigest()[:12]}.npz"
    if not path.exists():
        dataset = prepared(table)
        started = time.process_time()
        try:
            result = run_trial(dataset, Trial(config, dataset.splits.folds(), SECONDS)).candidate
        except (ArithmeticError, ValueError) as error:
            print(f"{table.name}, {config}: {error}")
            result = baseline(dataset)
        seconds, latency = time.process_time() - started, result.bag.latency / result.bag.count
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, scores=result.scores, figures=[result.loss, seconds, latency])
    saved = np.load(path)
    return ProxyRun(saved["scores"], *saved["figures"])
