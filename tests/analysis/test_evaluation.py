"""Streamed metrics against scikit-learn, and the honesty of intervals and tests."""

import tracemalloc

import numpy as np
import pytest
from made_models import never
from scipy.special import expit, softmax
from scipy.stats import binomtest, ttest_rel
from sklearn import metrics as sk

from dbautoml.analysis import resampling
from dbautoml.analysis.evaluation import compare, evaluate
from dbautoml.analysis.ranking import Ranking
from dbautoml.analysis.resampling import Rows
from dbautoml.analysis.tally import ranking_metrics
from dbautoml.analysis.targeting import Stakes, choose_cutoff, gains
from dbautoml.manifest import Manifest
from dbautoml.metrics import DEFAULT_METRICS, Outcomes


def manifest(task):
    return Manifest(task, "y", "text", "text", DEFAULT_METRICS[task], ())


def drawn(task, rows, seed=0, offset=0.0):
    rng = np.random.default_rng(seed)
    if task == "regression":
        actual = rng.gamma(2, 5, rows).round(1)
        return Outcomes(actual, (actual + rng.normal(0, 2, rows)).clip(0)[:, None])
    if task == "binary":
        chance = expit(1.5 * rng.normal(size=rows).round(2) + offset)
        values = np.column_stack([1 - chance, chance])
    else:
        values = softmax(rng.normal(size=(rows, 5)) - [0, 0, 0, 2, 9], axis=1)
    actual = (rng.random((rows, 1)) > values.cumsum(axis=1)).sum(axis=1)
    return Outcomes(actual.astype(float), values, values.argmax(axis=1))


def batches(*outcomes, weights=None, size=700):
    count = len(outcomes[0].actual)
    rows = Rows(outcomes, np.ones(count) if weights is None else weights)
    return (rows.take(np.arange(at, min(at + size, count))) for at in range(0, count, size))


def by_metric(rows):
    return {row.metric: row for row in rows}


def by_scikit_learn(task, actual, values, predicted, weights):
    w = {"sample_weight": weights}
    if task == "regression":
        return {
            "rmse": sk.root_mean_squared_error(actual, values[:, 0], **w),
            "mae": sk.mean_absolute_error(actual, values[:, 0], **w),
            "rmsle": sk.root_mean_squared_log_error(actual, values[:, 0], **w),
            "r2": sk.r2_score(actual, values[:, 0], **w),
        }
    averaged = w | {"average": "binary" if task == "binary" else "macro", "zero_division": 0}
    expected = {
        "log_loss": sk.log_loss(actual, values, labels=range(values.shape[1]), **w),
        "accuracy": sk.accuracy_score(actual, predicted, **w),
        "balanced_accuracy": sk.balanced_accuracy_score(actual, predicted, **w),
        "f1": sk.f1_score(actual, predicted, **averaged),
        "precision": sk.precision_score(actual, predicted, **averaged),
        "recall": sk.recall_score(actual, predicted, **averaged),
    }
    if task == "binary":
        expected["auc"] = sk.roc_auc_score(actual, values[:, 1], **w)
        expected["pr_auc"] = sk.average_precision_score(actual, values[:, 1], **w)
        expected["brier"] = sk.brier_score_loss(actual, values[:, 1], **w)
    return expected


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_metrics_equal_scikit_learns(task, weighted):
    o = drawn(task, 3000)
    weights = np.random.default_rng(1).exponential(size=3000) if weighted else None
    measured = evaluate(manifest(task), batches(o, weights=weights), never)
    expected = by_scikit_learn(task, o.actual, o.values, o.predicted, weights)
    assert {row.metric: row.value for row in measured} == pytest.approx(expected, abs=1e-9)
    assert measured[0].metric == DEFAULT_METRICS[task]
    assert all(row.low < row.value < row.high for row in measured)


def test_the_baseline_is_the_best_constant():
    o = drawn("regression", 3001)
    measured = by_metric(evaluate(manifest("regression"), batches(o), never))
    assert measured["rmse"].baseline == pytest.approx(o.actual.std())
    assert measured["mae"].baseline == pytest.approx(np.abs(o.actual - np.median(o.actual)).mean())
    assert measured["rmsle"].baseline == pytest.approx(np.log1p(o.actual).std())

    o = drawn("binary", 3000, offset=-1)
    values = np.tile([1 - o.actual.mean(), o.actual.mean()], (3000, 1))
    expected = by_scikit_learn("binary", o.actual, values, np.zeros(3000), None)
    measured = evaluate(manifest("binary"), batches(o), never)
    assert {row.metric: row.baseline or 0 for row in measured} == pytest.approx(expected)


def test_what_the_rows_do_not_define_is_null():
    one_class = Outcomes(np.zeros(5), np.tile([0.8, 0.2], (5, 1)), np.zeros(5, int))
    measured = by_metric(evaluate(manifest("binary"), batches(one_class), never))
    assert (measured["auc"].value, measured["auc"].low) == (None, None)
    assert measured["accuracy"].value == 1
    assert measured["accuracy"].low < 0.6  # five right answers prove little

    constant = Outcomes(np.full(7, -0.1), np.zeros((7, 1)))
    measured = by_metric(evaluate(manifest("regression"), batches(constant), never))
    assert measured["r2"].value is None
    assert "rmsle" not in measured


@pytest.mark.parametrize(("task", "offset"), [("binary", -4.0), ("regression", 0)])
def test_an_interval_from_a_sample_is_as_wide_as_the_true_spread(task, offset, monkeypatch):
    monkeypatch.setattr(resampling, "_MOST_ROWS", 500)
    name, rows = DEFAULT_METRICS[task], 6000
    values = [default_metric(task, drawn(task, rows, seed, offset)) for seed in range(1, 150)]
    row = by_metric(evaluate(manifest(task), batches(drawn(task, rows, 0, offset)), never))[name]
    assert (row.high - row.low) / (2 * 1.96) == pytest.approx(np.std(values), rel=0.25)


def default_metric(task, outcomes):
    if task == "binary":
        return sk.roc_auc_score(outcomes.actual, outcomes.values[:, 1])
    return sk.root_mean_squared_error(outcomes.actual, outcomes.values[:, 0])


def test_compare_agrees_with_the_classical_paired_tests():
    first = drawn("binary", 1500)
    noise = np.random.default_rng(5).normal(0, 0.35, 1500)
    chance = expit(np.log(first.values[:, 1] / first.values[:, 0]) + noise)
    second = Outcomes(first.actual, np.column_stack([1 - chance, chance]), 1 * (chance > 0.5))
    contests = by_metric(compare(manifest("binary"), batches(first, second), never))

    right = [each.predicted == each.actual for each in (first, second)]
    wins, losses = (right[0] & ~right[1]).sum(), (right[1] & ~right[0]).sum()
    assert (contests["accuracy"].wins, contests["accuracy"].losses) == (wins, losses)
    assert contests["accuracy"].p_value == pytest.approx(binomtest(wins, wins + losses).pvalue)
    squares = [(each.values[:, 1] - each.actual) ** 2 for each in (first, second)]
    expected = ttest_rel(*squares).pvalue
    assert np.log(contests["brier"].p_value) == pytest.approx(np.log(expected), rel=0.2)
    assert contests["auc"].other_value == pytest.approx(sk.roc_auc_score(first.actual, chance))


def test_a_model_ties_with_itself():
    o = drawn("regression", 500)
    for contest in compare(manifest("regression"), batches(o, o), never):
        assert (contest.p_value, contest.wins, contest.losses) == (1, 0, 0)


def ranked(scores, actual, run_rows=2**18):
    ranking = Ranking(run_rows=run_rows)
    for part in np.array_split(np.arange(len(scores)), 23):
        ranking.add(scores[part], 1 - actual[part], actual[part])
    return ranking


@pytest.mark.parametrize("decimals", [0, 3, 15])
@pytest.mark.parametrize("order", ["random", "sorted"])
def test_ranks_are_exact_when_they_spill_to_disk(decimals, order):
    rng = np.random.default_rng(decimals)
    scores = rng.random(30_000).round(decimals)
    scores = np.sort(scores) if order == "sorted" else scores
    actual = 1.0 * (rng.random(30_000) < 0.1 + 0.6 * scores)
    with ranked(scores, actual, run_rows=2000) as spilled, ranked(scores, actual) as whole:
        assert ranking_metrics(spilled) == pytest.approx(
            {
                "auc": sk.roc_auc_score(actual, scores),
                "pr_auc": sk.average_precision_score(actual, scores),
            },
            abs=1e-12,
        )
        assert [g.gain for g in gains(spilled)] == pytest.approx([g.gain for g in gains(whole)])
        stakes = Stakes(false_positive=1, false_negative=2)
        assert choose_cutoff(spilled, stakes, 0) == choose_cutoff(whole, stakes, 0)


def test_memory_does_not_grow_with_the_rows():
    def peak(count):
        rng = np.random.default_rng(0)
        tracemalloc.start()
        with Ranking(run_rows=20_000) as ranking:
            for _ in range(count):
                ranking.add(*rng.random((3, 10_000)))
            ranking_metrics(ranking)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(100) < 1.5 * peak(10)


def test_gains_count_the_cases_among_the_likeliest():
    rng = np.random.default_rng(0)
    scores = rng.random(1000)
    actual = 1.0 * (rng.random(1000) < scores**3)
    expected = np.cumsum(actual[np.argsort(-scores)])[9::10] / actual.sum()
    rows = gains(ranked(scores, actual))
    assert [row.gain for row in rows] == pytest.approx(expected)
    assert [row.percentile for row in rows if row.optimal] == [
        1 + np.argmax(expected - np.arange(1, 101) / 100)
    ]
    assert (rows[9].baseline, rows[9].lift) == pytest.approx((0.1, 10 * expected[9]))
    assert (rows[9].ideal, rows[-1].ideal) == pytest.approx((100 / actual.sum(), 1))
    assert [row.lift for row in gains(ranked(0 * scores, actual))] == pytest.approx([1] * 100)


@pytest.mark.parametrize("capacity", [0, 37, np.inf])
def test_the_cutoff_is_the_cheapest_within_the_capacity(capacity):
    rng = np.random.default_rng(0)
    scores = rng.random(400).round(2)
    actual = 1.0 * (rng.random(400) < scores)

    def cost(threshold):
        chosen = scores >= threshold
        each = np.where(chosen, np.where(actual, 1, 5), np.where(actual, 20, 0))
        return each.sum() if chosen.sum() <= capacity else np.inf

    cutoff = choose_cutoff(ranked(scores, actual), Stakes(1, 5, 20, 0, capacity), 400)
    threshold = np.inf if cutoff.threshold is None else cutoff.threshold
    assert cutoff.cost == cost(threshold) == min(map(cost, [*scores, np.inf]))
    assert cutoff.selected == (scores >= threshold).sum()
