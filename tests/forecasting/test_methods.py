"""The stored filters give statsforecast's forecasts, and the graphs give onnxruntime's."""

import time

import numpy as np
import pytest
from scipy import stats
from statsforecast import models

from dbautoml.forecasting import hierarchy
from dbautoml.forecasting.fitting import significance
from dbautoml.forecasting.fitting.candidates import CANDIDATES
from dbautoml.forecasting.fitting.lesson import Lesson
from dbautoml.forecasting.history import History, Outlook
from dbautoml.forecasting.methods import FRAMINGS, METHODS
from dbautoml.scoring.runtime import open_session


def _history(rows):
    lengths = np.array([len(row) for row in rows])
    stop = np.cumsum(lengths + 100) - 100
    values = np.concatenate([np.r_[row, np.full(100, np.nan)] for row in rows])
    return History(values, stop - lengths, stop, np.arange(len(rows)), lengths)


def _forecast(method, rows, horizon=8, seasons=(), squared=False):
    history = _history(rows)
    outlook = Outlook(horizon, seasons, lambda periods: (periods % 12 / 12)[..., None])
    settings = (outlook, squared, 0.2, 0, time.monotonic() + 3000)
    parameters = CANDIDATES[method].fit(Lesson(history, history.series, history.values, *settings))
    return METHODS[method].forecast(history, parameters, outlook), parameters, outlook


@pytest.mark.parametrize(
    ("method", "theirs", "seasons"),
    [
        ("naive", models.Naive(), ()),
        ("mean", models.HistoricAverage(), ()),
        ("drift", models.RandomWalkWithDrift(), ()),
        ("seasonal_naive", models.SeasonalNaive(12), (12,)),
        ("ets", models.AutoETS(model="ZZN"), ()),
        ("optimized_theta", models.OptimizedTheta(), ()),
        ("ces", models.AutoCES(model="N"), ()),
    ],
)
def test_agreement_with_statsforecast(method, theirs, seasons):
    generator = np.random.default_rng(0)
    rows = [
        100 + (slope + generator.normal(size=length)).cumsum()
        for length, slope in ((90, 0), (140, 0.7), (70, -0.4), (100, 2))
    ]
    expected = [theirs.forecast(row, 8)["mean"] for row in rows]
    np.testing.assert_allclose(_forecast(method, rows, seasons=seasons)[0], expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("method", "theirs"), [("croston", models.CrostonSBA()), ("tsb", models.TSB(0.1, 0.1))]
)
def test_intermittent_methods_agree_too(method, theirs):
    generator = np.random.default_rng(0)
    rows = [generator.poisson(0.4, length).astype(float) for length in (60, 35, 90)] + [np.zeros(9)]
    expected = [theirs.forecast(row, 8)["mean"] for row in rows]
    np.testing.assert_allclose(_forecast(method, rows)[0], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("method", "seasons", "shape"),
    [
        ("hw_additive", (12,), lambda t: 50 + t + 9 * np.sin(t * np.pi / 6)),
        ("hw_multiplicative", (12,), lambda t: 50 * 1.01**t * (1 + 0.3 * np.sin(t * np.pi / 6))),
        ("multi_season", (6, 42), lambda t: 50 + 9 * (t % 6) + 20 * (t % 42 > 29)),
    ],
)
def test_each_smoother_continues_its_own_kind_of_series(method, seasons, shape):
    lengths = (130, 171, 155)
    forecasts = _forecast(method, [shape(np.arange(n)) for n in lengths], 24, seasons)[0]
    np.testing.assert_allclose(forecasts, [shape(n + np.arange(24)) for n in lengths], rtol=0.01)


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("method", ["linear", "network", "adjusted_network", "lightgbm"])
def test_shared_models_learn_and_are_onnx(series, method, squared):
    values = series.seasonal(30, 80)
    forecasts, graph, outlook = _forecast(method, values[:, :72], 8, (12,), squared)
    seasonal_naive = np.abs(values[:, 60:68] - values[:, 72:]).mean()
    assert np.abs(forecasts - values[:, 72:]).mean() < 0.9 * seasonal_naive
    session = open_session(graph.tobytes())
    if method in FRAMINGS:
        windows = FRAMINGS[method].of(_history(values[:, :72]), outlook)
        (outputs,) = session.run(None, {"inputs": windows.vectors().astype(float)})
        np.testing.assert_allclose(windows.unscaled(outputs), forecasts, rtol=1e-9)


def test_reconciliation_is_weighted_least_squares():
    keys = ["a / x", "a / y", "b / x", "b / y", "b / z", "a / *", "b / *", "* / *"]
    sums = np.vstack([np.eye(5), [1, 1, 0, 0, 0], [0, 0, 1, 1, 1], np.ones(5)])
    generator = np.random.default_rng(0)
    forecasts, scales = generator.normal(size=(8, 3)), generator.uniform(0.5, 3, 8)
    rows, parents = _history([np.ones(4)] * 8), hierarchy.parents_of(keys)
    reconciled = hierarchy.reconcile(forecasts, rows, parents, scales, np.full(8, -np.inf))
    leaves = np.linalg.lstsq(sums / scales[:, None], forecasts / scales[:, None])[0]
    np.testing.assert_allclose(reconciled, sums @ leaves)


def test_the_tests_against_published_values():
    # Demšar's table of q at 5% has 1.960 for two methods, and 3.164 for ten.
    assert significance.critical_difference(1, 2) == pytest.approx(1.960, abs=1e-3)
    assert significance.critical_difference(30, 10) == pytest.approx(
        3.164 * (110 / 180) ** 0.5, 1e-3
    )
    assert significance.nemenyi(significance.critical_difference(30, 10), 30, 10) == pytest.approx(
        0.05
    )
    # With no overlap, the corrected Diebold-Mariano test is Student's.
    gains = np.random.default_rng(0).normal(0.3, 1, 25)
    expected = stats.ttest_1samp(gains, 0, alternative="greater").pvalue
    assert significance.diebold_mariano(gains, 1) == pytest.approx(expected)


def test_overlapping_errors_rarely_pass_for_skill():
    noise = np.random.default_rng(0).normal(size=(400, 65))
    overlapping = np.lib.stride_tricks.sliding_window_view(noise, 6, axis=1).sum(axis=2)
    assert np.mean([significance.diebold_mariano(each, 6) < 0.05 for each in overlapping]) < 0.12
    assert np.mean([significance.diebold_mariano(each, 1) < 0.05 for each in overlapping]) > 0.2
