"""Every algorithm's export, in stock onnxruntime and compiled, against its library's own output."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from dbautoml.scoring.blob import write_blob
from dbautoml.scoring.scorer import Scorer
from dbautoml.scoring.stock import run_stock
from dbautoml.training import algorithms
from dbautoml.training.assembly import Disagreement, assemble, export
from dbautoml.training.blending import Blend
from dbautoml.training.candidates import Config, baseline
from dbautoml.training.checkpoints import Checkpoints
from dbautoml.training.interactions import Interaction, add_interactions
from dbautoml.training.lab import Lab
from dbautoml.training.pool import Pool
from dbautoml.training.request import Link
from dbautoml.training.search.space import Range
from dbautoml.training.stages.export import Exporter
from dbautoml.training.trials import Trial, run_again, run_trial

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")

TASKS = ("binary", "multiclass", "regression")
CASES = [
    (name, task)
    for name in algorithms.names()
    for task in TASKS
    if (name, task) != ("naive_bayes", "regression")
]
# Their libraries work in single precision.
APPROXIMATE = {
    "network": 1e-4,
    "kernel": 1e-5,
    "svm": 1e-5,
    "knn": 1e-4,
    "linear": 1e-5,
    "naive_bayes": 1e-4,
}


def awkward_table(seed, task, rows=240):
    """Values that 32-bit floats cannot tell apart, NULLs, and a category of many levels."""
    generator = np.random.default_rng(seed)
    x, seconds = generator.normal(size=rows), generator.integers(86_400, size=rows)
    city, ids = generator.integers(25, size=rows), generator.integers(40, size=rows)
    signal = 2 * x + seconds / 43_200 + city % 3 / 2 + ids / 40 + generator.normal(0, 0.2, rows)
    labels = {
        "binary": signal > np.median(signal),
        "multiclass": np.searchsorted(np.quantile(signal, [0.3, 0.7]), signal),
        "regression": np.exp(signal / 3),
    }
    return {
        "x": pa.array(x, mask=generator.random(rows) < 0.1),
        "seen": pa.array(1_700_000_000 + seconds, pa.timestamp("s")),
        "account": 10**12 + ids,
        "city": pa.array([f"c{each}" for each in city], mask=generator.random(rows) < 0.1),
        "plan": generator.choice(["None", "basic", ""], rows),
        "y": labels[task],
    }


def with_interactions(dataset):
    x, account, *_, city, _ = (s.feature for s in dataset.signals if s.role in ("number", "code"))
    return add_interactions(dataset, [Interaction((city, account)), Interaction((x, account), "/")])


def random_config(name, seed):
    algorithm, generator = algorithms.load(name), np.random.default_rng(seed)
    drawn = {
        key: each.value(generator.random())
        if isinstance(each, Range)
        else each.values[generator.integers(len(each.values))]
        for key, each in algorithm.space.items()
    }
    config = Config(name, algorithm.proxy, algorithm.efforts[0])
    return config.changed(**drawn, log_target=bool(seed % 2))


def alone(dataset, config):
    candidate = run_trial(dataset, Trial(config, dataset.splits.folds(), 60)).candidate
    return Blend((candidate,), np.ones(1), candidate.loss)


@pytest.mark.parametrize(("name", "task"), CASES)
@settings(derandomize=True, deadline=None, max_examples=2, phases=[Phase.generate])
@given(seed=st.integers(0, 10_000))
def test_the_blob_and_the_compiled_scorer_equal_the_native_model(dataset_of, name, task, seed):
    dataset = with_interactions(dataset_of(awkward_table(seed, task), task=task, folds=2))
    model, native = assemble(dataset, alone(dataset, random_config(name, seed)))
    blob = write_blob(model)
    stock = run_stock(blob, dataset.probe).values
    tolerance = APPROXIMATE.get(name, 1e-6)
    np.testing.assert_allclose(stock, native, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(Scorer(blob).score(dataset.probe).values, stock, 1e-7, 1e-7)


@pytest.mark.parametrize(("name", "task"), CASES)
def test_a_proxy_learns_and_can_be_fitted_again_exactly(dataset_of, name, task):
    dataset = dataset_of(awkward_table(0, task, rows=400), task=task, folds=2)
    config = replace(random_config(name, 0), params=algorithms.load(name).proxy)
    (candidate,) = alone(dataset, config).members
    assert candidate.loss < 0.93 * baseline(dataset).loss
    np.testing.assert_array_equal(run_again(dataset, config, candidate.folds).raw, candidate.raw)


@pytest.mark.parametrize("name", ["lightgbm", "catboost", "network", "extra_trees", "linear"])
def test_a_learner_that_time_cuts_short_can_be_fitted_again_exactly(dataset_of, name):
    dataset = dataset_of(awkward_table(0, "regression"), folds=1)
    config = Config(name, algorithms.load(name).proxy)
    outcome = run_trial(dataset, Trial(config, dataset.splits.folds(), seconds=0.0))
    assert outcome.ran_out_of_time
    again = run_again(dataset, config, outcome.candidate.folds)
    np.testing.assert_array_equal(again.raw, outcome.candidate.raw)


def test_a_member_that_disagrees_is_dropped_and_recorded(dataset_of, make_request):
    dataset = dataset_of(awkward_table(0, "binary"), folds=2)
    good, bad = (alone(dataset, random_config(n, 0)).members[0] for n in ("linear", "lightgbm"))
    bad = replace(bad, name="bad", bag=replace(bad.bag, probe=bad.bag.probe + 0.05))
    request = make_request(awkward_table(0, "binary"), 600)
    lab = Lab(dataset, request, Link(lambda progress: None), Checkpoints())
    lab.candidates += [good, bad]
    with ThreadPoolExecutor(1) as executor:
        lab.pool = Pool(executor, 1)
        blend, _ = Exporter(lab, Blend((good, bad), np.full(2, 0.5), 0.0)).finish()
    assert good in blend.members
    assert bad not in blend.members
    (finding,) = lab.findings
    assert finding.message.startswith("bad was left out, because its export did not match")


@pytest.mark.parametrize("task", TASKS)
def test_the_algorithm_in_the_manual_works(dataset_of, monkeypatch, task):
    page = (Path(__file__).parents[2] / "docs" / "fit.md").read_text()
    module = ModuleType("ridge")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], vars(module))
    monkeypatch.setitem(sys.modules, f"{algorithms.__name__}.ridge", module)
    dataset = dataset_of(awkward_table(0, task), task=task, folds=2)
    blend = alone(dataset, Config("ridge", module.ALGORITHM.proxy))
    assert blend.loss < baseline(dataset).loss
    assert not isinstance(export(dataset, blend), Disagreement)


@pytest.mark.parametrize("name", ["linear", "network", "lightgbm"])
def test_a_model_of_the_logarithm_does_not_explode_past_the_data(dataset_of, name):
    x = np.random.default_rng(0).normal(size=500)
    dataset = dataset_of({"x": x, "y": np.exp(x)}, folds=2)
    proxy = Config(name, algorithms.load(name).proxy, effort=0.3)
    config = proxy.changed(log_target=True, scaling="standard", linear_start=True)
    blob = write_blob(assemble(dataset, alone(dataset, config))[0])
    assert run_stock(blob, pa.table({"x": [20.0]})).values[0, 0] < 2 * np.exp(x.max())


def loss_with(dataset, name, **params):
    config = Config(name, algorithms.load(name).proxy).changed(**params)
    return alone(dataset, config).loss


@pytest.mark.parametrize("shape", ["laplace", "gaussian"])
def test_the_likelihood_finds_the_inputs_that_matter(dataset_of, shape):
    x = np.random.default_rng(0).normal(size=(12, 500))
    columns = {f"x{at}": column for at, column in enumerate(x)}
    dataset = dataset_of(columns | {"y": np.sin(2 * x[3]) * x[7]}, folds=2)
    scaled, plain = (
        loss_with(dataset, "kernel", stretch=stretch, shape=shape, gamma=0.5, ramps=0)
        for stretch in ("likelihood", "none")
    )
    assert scaled < 0.6 * plain


def test_muon_learns_more_than_adam_in_few_updates(dataset_of):
    x = np.random.default_rng(0).normal(size=(4, 2_000))
    columns = {f"x{at}": column for at, column in enumerate(x)}
    dataset = dataset_of(columns | {"y": np.sin(2 * x[0] * x[1]) + x[2] * x[3]}, folds=2)
    muon, adam = (
        loss_with(dataset, "network", muon=muon, length=0.15, ramps=0) for muon in (True, False)
    )
    assert muon < adam
