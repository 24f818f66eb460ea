"""Whole fits, through the training process."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from dbautoml.metrics import METRICS, Outcomes
from dbautoml.scoring.blob import read_blob
from dbautoml.scoring.cost import estimate_us
from dbautoml.scoring.sql.limits import obstacle
from dbautoml.scoring.stock import run_stock
from dbautoml.scoring.structure import bodies
from dbautoml.training.client import Trainer


def customers(rows, seed=0):
    generator = np.random.default_rng(seed)
    x, plan = generator.normal(size=(2, rows)), generator.choice(["a", "b", "c"], rows)
    risk = 1.5 * x[0] + x[1] ** 2 + (plan == "a") - 3
    return {"x0": x[0], "x1": x[1], "plan": plan, "y": generator.logistic(risk) > 0}


def kinds(result):
    return {finding.kind: finding for finding in result.findings}


def predict(result, columns):
    return run_stock(result.blob, pa.table(columns))


def ignore(*_):
    pass


@pytest.fixture(scope="module")
def fitted(make_request):
    """Every algorithm, and the request behind it. Only a search would use the whole budget."""
    request = make_request(customers(2_500), 90, skip=("tune",), folds=3)
    with Trainer() as trainer:
        return request, trainer.fit(request, ignore, ignore)


def test_the_reported_score_holds_on_new_rows(fitted):
    result, new = fitted[1], customers(50_000, seed=1)
    values = predict(result, new).values
    auc = METRICS["auc"].measure(Outcomes(new["y"] * 1, values))
    assert result.score.low < auc < result.score.high
    assert auc > 0.86
    assert result.score.baseline == 0.5
    assert "no_better_than_baseline" not in kinds(result)
    deciles = np.argsort(values[:, 1]).reshape(10, -1)
    assert np.abs(values[deciles, 1].mean(axis=1) - new["y"][deciles].mean(axis=1)).max() < 0.06


def test_every_stage_and_ensemble_is_on_record(fitted):
    result = fitted[1]
    assert [stage.stage for stage in result.stages] == [
        "read", "floor", "construct", "select", "rows", "features", "tune", "bag", "stack",
        "export",
    ]  # fmt: skip
    entries = {entry.model: entry for entry in result.leaderboard}
    assert {"served", "all_models", "best_of_family", "baseline"} < set(entries)
    assert sum(entry.weight for entry in entries.values()) == pytest.approx(1)
    assert {trial.error for trial in result.trials} <= {None, "it ran out of time"}


def test_a_replay_gives_the_same_model(fitted, make_request):
    request, result = make_request(customers(2_500), 600, folds=3), fitted[1]
    with Trainer() as trainer:
        again = trainer.replay(result.recipe, request, ignore, ignore)
    new = customers(500, seed=1)
    np.testing.assert_allclose(predict(again, new).values, predict(result, new).values, 0, 1e-9)
    assert again.score == result.score


def test_a_distilled_model_fits_sql_and_stays_close(fitted, make_request):
    with Trainer() as trainer:
        small = trainer.distil(fitted[1].blob, make_request(customers(2_500), 60), ignore, ignore)
    new = customers(2_000, seed=1)
    assert obstacle(read_blob(small.blob)) is None
    # The clock picks the teacher's members, and a forest among them is too rough to copy exactly.
    assert np.abs(predict(small, new).values - predict(fitted[1], new).values).mean() < 0.03
    assert "differ by" in kinds(small)["distilled"].message


def test_on_shuffled_labels_nothing_beats_the_baseline(fit):
    generator = np.random.default_rng(0)
    columns = {f"x{at}": generator.normal(size=400) for at in range(60)}
    columns["city"] = generator.integers(80, size=400).astype(str)
    result = fit(columns | {"y": generator.random(400) < 0.5}, skip=("tune",), folds=3)
    assert "permutation test" in kinds(result)["no_better_than_baseline"].message
    assert result.score.low <= 0.5


def test_copied_rows_do_not_flatter_the_score(quick_fit):
    columns = customers(300) | {"y": np.random.default_rng(5).random(300) < 0.5}
    result = quick_fit({name: np.tile(values, 4) for name, values in columns.items()})
    assert result.score.value < 0.6
    assert "900 rows" in kinds(result)["duplicates"].message


def test_a_repeated_key_gets_a_score_for_unseen_keys_too(quick_fit):
    generator = np.random.default_rng(0)
    key = generator.integers(150, size=1_500)
    y = generator.random(1_500) < generator.choice([0.1, 0.9], 150)[key]
    columns = {"customer_id": [f"c{each}" for each in key], "x": generator.random(1_500), "y": y}
    plain, grouped = quick_fit(columns), quick_fit(columns, group="customer_id")
    assert plain.score.value > 0.8 > 0.6 > grouped.score.value
    message = kinds(plain)["group"].message
    assert '{"group": "customer_id"}' in message
    assert float(message.split("has auc ")[1].split(". ")[0]) < 0.62


def test_findings_name_leaks_identifiers_imbalance_and_dropped_rows(quick_fit):
    columns = customers(1_000)
    y = columns["y"] & (columns["x0"] > 1.2)
    filled = y & (np.arange(1_000) % 3 > 0)
    columns |= {
        "id": np.arange(1_000),
        "cancelled_at": pa.array(np.arange(1_000, dtype=np.int32), pa.date32(), mask=~filled),
        "y": pa.array(y, mask=np.arange(1_000) < 10),
    }
    result = quick_fit(columns, algorithms=("linear",))
    assert [(each.kind, each.feature) for each in result.findings] == [
        ("leak", "cancelled_at"), ("dropped_rows", "y"), ("imbalance", "y"), ("identifier", "id"),
    ]  # fmt: skip
    assert '{"exclude": ["cancelled_at"]}' in result.findings[0].message


def test_every_class_keeps_a_probability(fit):
    x = np.random.default_rng(0).normal(size=404)
    labels = np.array(["a"] * 200 + ["b"] * 200 + ["c"] * 3 + ["d"])
    result = fit({"x": x + 3 * (labels == "a"), "y": labels}, skip=("tune",))
    assert result.manifest.classes == ("a", "b", "c", "d")
    assert (predict(result, {"x": x}).values > 0).all()
    assert "'d' (1), 'c' (3)" in kinds(result)["rare_class"].message
    assert {trial.error for trial in result.trials} <= {None, "it ran out of time"}


@pytest.mark.parametrize(
    ("columns", "finding"),
    [
        ({"x": [1.5, 2.5, 3.5, 4.5, 5.5], "y": [2.0, 4.1, 6.0, 8.2, 10.0]}, "unmeasured"),
        ({"x": [1.5, 2.5], "y": ["a", "b"]}, "unmeasured"),
        ({"x": [7] * 50, "y": [0, 1] * 25}, "no_features"),
    ],
)
def test_a_table_with_next_to_nothing_still_gives_a_model(fit, columns, finding):
    result = fit(columns, skip=("tune",))
    assert np.isfinite(predict(result, columns).values).all()
    assert finding in kinds(result)


def test_with_no_time_the_model_is_the_baseline(fit):
    columns = customers(500)
    result = fit(columns, seconds=0.01)
    assert result.fallback
    assert predict(result, columns).values[:, 1] == pytest.approx(columns["y"].mean(), abs=1e-3)


def test_many_classes(fit):
    generator = np.random.default_rng(0)
    labels, centres = np.arange(1_775) % 355, generator.normal(size=(355, 6))
    x = centres[labels] + generator.normal(0, 0.1, (1_775, 6))
    columns = {f"x{at}": x[:, at] for at in range(6)} | {"y": [f"c{each}" for each in labels]}
    result = fit(columns, algorithms=("linear", "naive_bayes", "knn"), skip=("tune",), folds=3)
    assert len(result.manifest.classes) == 355
    assert result.score.value < result.score.baseline / 2


def test_the_threshold_is_tuned_for_f1(quick_fit):
    result, new = quick_fit(customers(3_000), metric="f1"), customers(30_000, seed=1)
    said = predict(result, new)
    tuned, plain = (
        METRICS["f1"].measure(Outcomes(new["y"] * 1, said.values, classes))
        for classes in (said.classes, said.values.argmax(axis=1))
    )
    assert result.manifest.threshold < 0.5
    assert tuned > plain


@pytest.mark.parametrize(("metric", "centre"), [("rmse", 1.65), ("mae", 1.0), ("rmsle", 1.24)])
def test_the_metric_decides_what_a_skewed_target_is_estimated_by(quick_fit, metric, centre):
    generator = np.random.default_rng(0)
    x = generator.integers(2, size=4_000).astype(float)
    y = generator.lognormal(size=4_000) * np.where(x > 0.5, 1, 2)
    result = quick_fit({"x": x, "y": y}, metric=metric)
    assert predict(result, {"x": x[x > 0.6]}).values.mean() == pytest.approx(centre, rel=0.15)


def test_weights_count(quick_fit):
    x, y = np.random.default_rng(0).random(1_000), np.arange(1_000) % 2
    result = quick_fit({"x": x, "w": 1 + 8 * y, "y": y}, weight="w")
    assert predict(result, {"x": x}).values[:, 1].mean() == pytest.approx(0.9, abs=0.02)


def test_a_latency_limit_is_measured_and_met(quick_fit):
    chosen = ("kernel", "network", "lightgbm")
    result = quick_fit(customers(2_000), chosen, seconds=90, max_latency_us=0.6)
    assert float(kinds(result)["latency"].message.split()[4]) <= 0.6
    assert sum(map(estimate_us, bodies(read_blob(result.blob)))) <= 0.6
    assert result.score.value > 0.83


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for each in lists for child in each.read_text().split()]


def fit_with_a_fault(request, fault, is_due):
    """Sends a signal to the first two trials that run once it is due."""
    progress, struck = [], set()

    def strike():
        for trial in children_of(trainer._process.pid) if is_due(progress) else ():
            if len(struck) < 2:
                struck.add(trial)
                with suppress(ProcessLookupError):
                    os.kill(trial, fault)

    with Trainer() as trainer:
        result = trainer.fit(request, progress.append, strike)
    assert struck
    return result, struck


needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="finds trials through /proc")


@needs_proc
def test_a_crashed_trial_costs_only_itself(make_request):
    options = {"algorithms": ("lightgbm", "extra_trees", "linear"), "skip": ("tune", "stacking")}
    request = make_request(customers(10_000), 120, folds=2, **options)
    result, _ = fit_with_a_fault(
        request, signal.SIGSEGV, lambda said: said and said[-1].stage == "construct"
    )
    assert "the process was ended by SIGSEGV" in {trial.error for trial in result.trials}
    assert result.score.value > 0.85


@needs_proc
def test_a_hanging_trial_does_not_hold_up_the_fit(make_request):
    request = make_request(customers(20_000), 15, algorithms=("lightgbm",))
    result, struck = fit_with_a_fault(
        request, signal.SIGSTOP, lambda said: said and said[-1].stage in ("floor", "construct")
    )
    assert "it ran out of time" in {trial.error for trial in result.trials}
    assert np.isfinite(predict(result, customers(10)).values).all()
    assert not any(Path(f"/proc/{trial}/cwd").exists() for trial in struck)


def test_a_few_groups_give_no_narrower_an_interval_than_their_rows(quick_fit):
    generator = np.random.default_rng(0)
    x = generator.normal(size=200)
    # Twin groups score alike, so a bootstrap over the two would see no spread at all.
    columns = {"x": np.tile(x, 2), "y": np.tile(x + generator.normal(size=200) > 0, 2)}
    score = quick_fit(columns | {"shop": np.repeat([1, 2], 200)}, ("linear",), group="shop").score
    assert score.high - score.low > 0.05
