"""Learn the portfolio: which configurations to try first, for each kind of table.

Every configuration of the pool is run on every table's training file. For each kind of table they
are then ordered greedily by what they add to a blend per second, with tables of that kind counting
most. The method is judged on each table in turn, by a portfolio learned without it.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from importlib.resources import files

import numpy as np
from proxy_runs import prepared, proxy_run
from tables import read_tables
from threadpoolctl import threadpool_limits

from dbautoml.training import algorithms
from dbautoml.training.candidates import Config
from dbautoml.training.limits import worker_count
from dbautoml.training.losses import mean_losses
from dbautoml.training.portfolio import SMALL_TABLE, table_kind

# Changes to each algorithm's own proxy.
POOL = {
    "lightgbm": [
        {},
        {"random_cuts": True, "leaf_rows": 3, "column_share": 0.7, "rate": 0.08, "leaves": 20},
        {"random_cuts": True, "leaf_rows": 10, "leaves": 48, "linear_start": True, "rate": 0.08},
        {"random_cuts": True, "leaves": 6, "leaf_rows": 8, "rate": 0.1, "inputs": "plain"},
        {"leaves": 4, "leaf_rows": 20, "column_share": 0.3, "row_share": 0.7, "rate": 0.08},
        {"leaves": 12, "leaf_rows": 8, "column_share": 0.25, "linear_start": True, "l2": 5.0},
        {"leaves": 64, "leaf_rows": 4, "column_share": 0.6, "node_share": 0.4, "fine_bins": True},
        {"leaves": 24, "leaf_rows": 30, "inputs": "plain", "fine_bins": True, "l2": 0.01},
    ],
    "catboost": [
        {},
        {"depth": 4, "rate": 0.1},
        {"depth": 5, "split_score": "L2", "noise": 3.0, "l2": 1.0, "rate": 0.1},
        {"depth": 7, "split_score": "L2", "column_share": 0.3, "rate": 0.1},
        {"depth": 5, "inputs": "plain", "column_share": 0.7, "l2": 0.5, "rate": 0.1},
    ],
    "network": [
        {},
        {"decay": 3.0, "dropout": 0.0, "ramps": 6, "scaling": "log"},
        {"decay": 0.3, "ramps": 32, "scaling": "log", "dropout": 0.15, "rate": 0.006},
        {"decay": 1.0, "ramps": 0, "depth": 3, "scaling": "log", "inputs": "plain", "length": 2.0},
        {"decay": 0.6, "depth": 3, "width": 64, "rate": 0.02, "inputs": "plain", "dropout": 0.1},
        {"decay": 2.0, "rate": 0.003, "depth": 1, "width": 160, "ramps": 6, "dropout": 0.25},
        {"decay": 0.05, "ramps": 0, "scaling": "standard", "dropout": 0.1, "length": 1.0},
        {"muon": True, "length": 0.4},
        {
            "muon": True,
            "length": 0.4,
            "ramps": 0,
            "depth": 3,
            "width": 64,
            "rate": 0.02,
            "decay": 0.5,
            "scaling": "log",
        },
    ],
    "kernel": [
        {},
        {"stretch": "directions", "power": 0.15, "gamma": 0.5},
        {"ramps": 0, "gamma": 0.3, "power": 0.3},
        {"shape": "gaussian", "gamma": 0.5, "ramps": 6, "inputs": "plain"},
        {"stretch": "likelihood", "ridge": 1.0, "ramps": 16},
        {"stretch": "likelihood", "ridge": 1.0, "ramps": 6, "shape": "gaussian", "gamma": 0.3},
    ],
    "extra_trees": [{}, {"column_share": 0.2, "leaf_rows": 3}],
    "random_forest": [{"column_share": 0.2}],
    "linear": [{}, {"ramps": 16, "scaling": "log"}, {"ramps": 0, "scaling": "standard"}],
    "svm": [{}],
    "knn": [{}],
}
LENGTH = 22
JUDGED_LENGTH = 6
MIXES = np.array([0.0, 0.1, 0.25, 0.5, 1.0], np.float32)

CONFIGS = [
    (Config(name, algorithms.load(name).proxy).changed(**changes), changes)
    for name, pool in POOL.items()
    for changes in pool
]


def run_pool(table):
    with threadpool_limits(1):
        return [proxy_run(table, config) for config, _ in CONFIGS]


class Results:
    """One table's runs of the whole pool."""

    def __init__(self, table, runs):
        dataset = prepared(table)
        self.target = dataset.target.take(dataset.splits.validated)
        self.classifies = bool(self.target.classes)
        self.is_small = len(dataset) < SMALL_TABLE
        self.scores = np.stack([run.scores for run in runs])
        self.slack = 0.01 if self.classifies else 0.0
        self.costs = np.array([run.seconds for run in runs])
        self.costs /= self.costs.mean()

    def with_each(self, blend):
        """Each configuration's best mix with a blend: the log losses, and the mixed scores."""
        if blend is None:
            return np.log(mean_losses(self.target, self.scores) + self.slack), self.scores
        mixed = blend + MIXES[:, None, None, None] * (self.scores - blend)
        losses = mean_losses(self.target, mixed)
        best = losses.argmin(axis=0), np.arange(len(CONFIGS))
        return np.log(losses[best] + self.slack), mixed[best]

    def loss_of(self, order):
        blend = None
        for at in order:
            losses, mixed = self.with_each(blend)
            blend = mixed[at]
        return losses[at]


def learn(results, is_small, classifies, length):
    weights = np.array(
        [(1 + (r.is_small == is_small)) * (1 + (r.classifies == classifies)) for r in results]
    )
    costs = np.average([each.costs for each in results], axis=0, weights=weights)
    blends, order = [None] * len(results), []
    for _ in range(length):
        tried = [each.with_each(blend) for each, blend in zip(results, blends, strict=True)]
        losses = np.array([each[0] for each in tried])
        # A gain counts up to a limit, so that no one table decides.
        gains = np.minimum(losses.max(axis=1, keepdims=True) - losses, 0.05 if order else np.inf)
        worth = np.average(gains, axis=0, weights=weights) / (0.5 + costs) ** (
            0.5 if order else 0.05
        )
        worth[order] = -np.inf
        order.append(int(worth.argmax()))
        blends = [each[1][order[-1]] for each in tried]
    return order


def as_entries(order):
    entries = {}
    for config, changes in (CONFIGS[at] for at in order):
        entries.setdefault(config.algorithm, []).append(changes)
    return entries


def judge(results):
    """The blend of the first few, on unseen tables, against as many hand-set proxies."""
    proxies = [at for at, (_, changes) in enumerate(CONFIGS) if not changes][:JUDGED_LENGTH]
    ratios = []
    for held in results:
        others = [each for each in results if each is not held]
        order = learn(others, held.is_small, held.classifies, JUDGED_LENGTH)
        ratios.append(held.loss_of(order) - held.loss_of(proxies))
    wins = sum(ratio < 0 for ratio in ratios)
    print(f"Left out: {np.exp(np.mean(ratios)):.3f} of the loss; lower on {wins} of {len(ratios)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    tables = read_tables(parser.parse_args().folders)
    with ProcessPoolExecutor(worker_count(None)) as pool:
        results = list(map(Results, tables, pool.map(run_pool, tables)))
    portfolio = {
        table_kind(0 if small else SMALL_TABLE, classifies): as_entries(
            learn(results, small, classifies, LENGTH)
        )
        for small in (True, False)
        for classifies in (True, False)
    }
    text = json.dumps(portfolio, indent=1)
    files("dbautoml.training").joinpath("portfolio.json").write_text(text + "\n")
    judge(results)


if __name__ == "__main__":
    main()
