"""Stopping a fit, and taking it up again from its checkpoints."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pytest

from dbautoml.scoring.stock import run_stock
from dbautoml.training.candidates import Config
from dbautoml.training.checkpoints import Finished
from dbautoml.training.client import Trainer
from dbautoml.training.packing import pack, unpack
from dbautoml.training.request import Journal

OPTIONS = {"algorithms": ("lightgbm", "linear", "knn"), "folds": 2, "threads": 1}


def table(seed=0):
    x = np.random.default_rng(seed).normal(size=(4, 1_200))
    return {"a": x[0], "b": x[1], "c": x[2], "y": np.sin(4 * (x[0] - x[1])) + x[2] + 0.2 * x[3]}


@pytest.fixture(scope="module")
def attempt(make_request):
    def run(columns, saved, stop_after):
        """Stops once it has saved so many entries. Returns the result and the entries."""
        entries = []
        with Trainer() as trainer:
            result = trainer.fit(
                make_request(columns, 3_600, **OPTIONS),
                lambda progress: None,
                lambda: trainer.stop() if len(entries) >= stop_after else None,
                Journal(saved, entries.append),
            )
        return result, entries

    return run


@pytest.fixture(scope="module")
def stopped(attempt):
    return attempt(table(), [], stop_after=8)


def finished(result):
    trials = [each for each in result.trials if each.score is not None]
    return [(each.algorithm, json.dumps(dict(each.params)), each.score) for each in trials]


def error_on_new_rows(result):
    new = table(seed=1)
    return np.std(run_stock(result.blob, pa.table(new)).values[:, 0] - new["y"])


def test_a_stopped_fit_gives_the_best_model_so_far(stopped):
    result, _ = stopped
    assert not result.fallback
    assert error_on_new_rows(result) < 0.5


def test_a_resumed_fit_keeps_finished_trials_and_runs_none_again(stopped, attempt):
    first, entries = stopped
    second, added = attempt(table(), entries, stop_after=3)
    assert finished(second)[: len(finished(first))] == finished(first)
    done, new = ([unpack(entry[32:]) for entry in each] for each in (entries[1:], added))
    configs = [each.trial.config for each in done if isinstance(each, Finished)]
    assert len(new) >= 3
    assert not [each for each in new if each.trial.config in configs]
    assert not [each for each in second.trials if each.algorithm == "interactions"]
    assert not [each for each in second.findings if each.kind in ("dropped_member", "restarted")]
    assert error_on_new_rows(second) < 0.5


def test_checkpoints_of_other_rows_are_not_used(stopped, attempt):
    reversed_rows = {name: values[::-1].copy() for name, values in table().items()}
    result, _ = attempt(reversed_rows, stopped[1], stop_after=2)
    assert "restarted" in {finding.kind for finding in result.findings}
    assert not set(finished(result)) & set(finished(stopped[0]))


def test_packing_keeps_every_kind_of_value():
    config = Config("knn", {"k": np.int64(3), "rate": float("inf"), "on": None}, rows=5)
    array = np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3))
    again = unpack(pack((config, {1: b"\0\xff"}, "array", array)))
    assert again[:3] == (config, {1: b"\0\xff"}, "array")
    np.testing.assert_array_equal(again[3], array, strict=True)


@pytest.mark.parametrize("damage", ["pickle", "cut", "foreign"])
def test_unpacking_refuses_what_packing_did_not_write(damage):
    packed = pack(Config("knn", {}))
    # The same length, so that only the name is wrong.
    foreign = packed.replace(
        b'candidates", "Config"', b'client"    , "Trainer"'.replace(b"  ", b" ", 1)
    )
    assert len(foreign) == len(packed)
    with pytest.raises(ValueError):
        unpack({"pickle": pickle.dumps(1), "cut": packed[:-5], "foreign": foreign}[damage])
