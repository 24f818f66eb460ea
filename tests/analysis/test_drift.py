"""Drift is silent on like rows, few or many, and names what moved."""

import json

import numpy as np
import pyarrow as pa
import pytest
from made_models import network_blob

from dbautoml.analysis.drift import measure_drift
from dbautoml.manifest import Column
from dbautoml.records import HeldOut
from dbautoml.scoring.scorer import Scorer

WATCHED = [
    *(Column(name, "number") for name in ("skewed", "zeros", "count", "gaps", "constant")),
    Column("day", "date"),
    *(Column(name, "category") for name in ("plan", "city", "code")),
]
WORDS = pa.array([f"w{at:05}" for at in range(50_000)])


def rows(seed, count):
    rng = np.random.default_rng(seed)
    return {
        "x": rng.normal(size=count),
        "skewed": rng.lognormal(0, 2, count),
        "zeros": np.where(rng.random(count) < 0.9, 0, rng.exponential(size=count)),
        "count": rng.poisson(1.0, count),
        "gaps": pa.array(rng.random(count), mask=rng.random(count) < 0.02),
        "constant": np.ones(count),
        "day": pa.array(rng.integers(18_000, 19_000, count, np.int32), pa.date32()),
        "plan": WORDS.take(rng.choice(4, count, p=[0.6, 0.3, 0.099, 0.001])),
        "city": WORDS.take(rng.zipf(1.3, count) % 50_000),
        "code": WORDS.take(rng.integers(3000, size=count)),
    }


@pytest.fixture(scope="module")
def scorer():
    return Scorer(network_blob(["x"], [[2.0]], ("no", "yes")))


def measure(scorer, now, profile_rows=5000, seed=0):
    profile = pa.table(rows(seed, profile_rows))
    values = scorer.score(profile).values
    held_out = HeldOut(np.arange(profile_rows), values[:, 1].round(), values, np.ones(profile_rows))
    batches = pa.table(now).to_batches(65_536)
    measured = measure_drift(scorer, profile, [held_out], WATCHED, batches)
    return {row.feature: row for row in measured}


def drifted(measured):
    return {name for name, row in measured.items() if row.drifted}


@pytest.mark.parametrize("profile_rows", [60, 600, 5000])
@pytest.mark.parametrize("count", [1, 20, 200])
def test_silent_on_few_like_rows(scorer, count, profile_rows):
    for seed in range(8):
        assert not drifted(measure(scorer, rows(100 + seed, count), profile_rows, seed))


def test_silent_on_a_million_like_rows_and_names_the_one_that_moves(scorer):
    now = rows(1, 1_000_000)
    assert not drifted(measure(scorer, now, profile_rows=300))
    assert drifted(measure(scorer, now | {"skewed": 3 * now["skewed"]})) == {"skewed"}


def every(step, value, array):
    return pa.array([value if at % step == 0 else old for at, old in enumerate(array.to_pylist())])


CHANGES = {
    "skewed": lambda old: 5 * old,
    "zeros": lambda old: np.where(np.arange(200) % 3 == 0, 1.0, old),
    "count": lambda old: old + 1,
    "gaps": lambda old: every(5, None, old),
    "constant": lambda old: old + 1,
    "day": lambda old: pa.array(old.cast(pa.int32()).to_numpy() + 400, pa.date32()),
    "plan": lambda old: every(10, "new", old),
    "code": lambda old: WORDS.take(np.arange(200)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_names_the_changed_column_alone_in_200_rows(scorer, name):
    now = rows(1, 200)
    assert drifted(measure(scorer, now | {name: CHANGES[name](now[name])})) == {name}


def test_the_prediction_drifts_with_what_it_depends_on(scorer):
    now = rows(1, 200)
    assert drifted(measure(scorer, now | {"x": now["x"] + 1})) == {"x", None}


def test_new_categories_and_nulls_are_told(scorer):
    now = rows(1, 1000)
    changed = {"plan": every(4, "gold", every(10, None, now["plan"]))}
    plan = measure(scorer, now | changed)["plan"]
    assert (plan.new_rate, json.loads(plan.new_categories)) == (0.25, ["gold"])
    assert (plan.null_rate, plan.fit_null_rate) == (0.05, 0)


def test_folds_that_differ_a_little_from_a_constant_model_are_no_drift():
    constant = Scorer(network_blob(["x"], [[0.0]], ("no", "yes")))
    chance = np.resize([0.48, 0.49, 0.51, 0.52], 5000)
    held_out = HeldOut(np.arange(5000), chance.round(), np.c_[1 - chance, chance], np.ones(5000))
    profile, now = pa.table(rows(0, 5000)), pa.table(rows(1, 50_000))
    assert measure_drift(constant, profile, [held_out], [], now.to_batches())[-1].score < 0.01


def test_rows_that_the_model_saw_have_not_drifted_though_it_is_surer_of_them(scorer):
    table = pa.table({"x": rows(0, 2000)["x"]})

    def reference(spread):
        values = scorer.score(pa.table({"x": spread * table["x"].to_numpy()})).values
        return HeldOut(np.arange(2000), values[:, 1], values, np.ones(2000))

    def has_drifted(*spreads):
        references = list(map(reference, spreads))
        return measure_drift(scorer, table, references, [], table.to_batches())[-1].drifted

    assert has_drifted(0.3) and has_drifted(0.3, 0.4) and not has_drifted(0.3, 1)
