"""Whole fits: what they may see, what they choose, and what they say."""

import os
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import onnx
import pyarrow as pa
import pytest

from dbautoml.analysis.report.forecast_facts import read_backtest
from dbautoml.errors import DataError, InvalidModel
from dbautoml.forecasting.blob import write_blob
from dbautoml.forecasting.fitting.candidates import CANDIDATES
from dbautoml.forecasting.fitting.lesson import Candidate
from dbautoml.forecasting.fitting.pipeline import fit
from dbautoml.forecasting.inspection import inspect
from dbautoml.forecasting.methods import FRAMINGS
from dbautoml.forecasting.output import banded
from dbautoml.forecasting.periods import Calendar
from dbautoml.scoring.runtime import open_session
from dbautoml.training.request import Journal, Link


def _kinds(result):
    return {finding.kind for finding in result.findings}


def _weights(model):
    return {member.method: member.weight for member in model.members}


def _continued(model, table, future=None):
    return model.updated(model.tabulated(table), future, lambda: None)


@pytest.fixture(scope="module")
def panel(series):
    """Of every kind of method, on series that go on after the fit."""
    values = series.seasonal(60, 96)
    methods = ("theta", "hw_multiplicative_damped", "ces", "linear", "network", "lightgbm")
    return values, *series.fit(series.table(values[:, :84]), algorithms=methods)


def test_nothing_after_an_origin_affects_its_forecast(series):
    """Every method, with gaps and outside effects. Only what follows the origin differs."""
    generator = np.random.default_rng(0)
    promotion = (generator.random((6, 96)) < 0.2).astype(float)
    values = series.seasonal(6, 96) * (1 + promotion)
    values[generator.random(values.shape) < 0.08] = np.nan
    values[:, [0, -1]] = 100
    future = series.table(promotion, promotion=promotion).drop_columns("y")

    def backtest(values):
        table = series.table(values[:, :90], promotion=promotion[:, :90])
        result, model = series.fit(table, future=future, algorithms=None)
        return result, model, read_backtest(result.backtest)[1]

    values[:, 89] = 100
    result, model, tested = backtest(values)
    origins = np.unique(tested.timestamps[:, 0])
    origin = len(origins) // 2
    first = int(origins[origin].astype("datetime64[us]").astype("datetime64[M]").astype(int)) - 540
    changed = values.copy()
    changed[:, first:] = generator.uniform(1e3, 1e4, changed[:, first:].shape)
    other_result, other_model, other = backtest(changed)

    assert model.drivers and len(result.trials) > 15
    assert _weights(model) == _weights(other_model)
    scores = [[trial.score for trial in each.trials] for each in (result, other_result)]
    assert scores[0] == scores[1]
    before = tested.timestamps[:, 0] <= origins[origin]
    for name in ("forecast", "low", "high"):
        np.testing.assert_array_equal(getattr(tested, name)[before], getattr(other, name)[before])
    assert (tested.forecast[~before] != other.forecast[~before]).any(axis=1).all()


def test_it_beats_both_naive_forecasts_and_the_band_holds(panel):
    values, result, model = panel
    actual, bands = values[:, 84:90], banded(model, None)
    error = np.abs(model.forecasts.values - actual).mean()
    assert error < 0.8 * np.abs(values[:, 72:78] - actual).mean()
    assert result.score.low < result.score.value < result.score.high < result.score.baseline
    assert 0.73 < np.mean((bands["low"] <= actual) & (actual <= bands["high"])) < 0.87
    assert "p < 0.001" in next(f.message for f in result.findings if f.kind == "against_naive")
    assert sum(entry.weight for entry in result.leaderboard) == pytest.approx(1)


def test_newer_history_moves_the_forecast_on(series, panel):
    values, _, model = panel
    same = _continued(model, series.table(values[:, :84]))
    np.testing.assert_allclose(same.forecasts.values, model.forecasts.values, rtol=1e-9)
    later = _continued(model, series.table(values[:, :90]))
    error = np.abs(later.forecasts.values - values[:, 90:]).mean()
    assert error < 0.8 * np.abs(values[:, 78:84] - values[:, 90:]).mean()
    # The new rows alone do as well, and so do some of the series alone.
    part = _continued(model, series.table(values[:5, 84:90], start="2022-01"))
    np.testing.assert_allclose(part.forecasts.values, later.forecasts.values[:5], rtol=1e-9)
    assert (part.forecasts.timestamps == later.forecasts.timestamps[:5]).all()


def test_a_forecast_confined_to_its_rows_owes_nothing_to_the_stored_history(series, panel):
    values, _, model = panel
    other = replace(model, panel=replace(model.panel, values=2 * model.panel.values))

    def confined(model, table):
        return model.confined_to(model.tabulated(table), None, lambda: None).forecasts.values

    whole = series.table(values[:, :90])
    np.testing.assert_allclose(confined(model, whole), _continued(model, whole).forecasts.values)
    holed = values[:, :90].copy()
    holed[:, [0, 80]] = np.nan
    for table in (series.table(holed), series.table(values[:, 84:90], start="2022-01")):
        np.testing.assert_array_equal(confined(model, table), confined(other, table))
        leaky = (_continued(each, table).forecasts.values for each in (model, other))
        assert not np.allclose(*leaky)


def test_a_retrained_model_meets_its_rival_on_the_periods_since(series, panel):
    values, result, _ = panel
    table = series.table(values[:, :87])
    retrained, _ = series.fit(table, rival=result.blob)
    equal, moments = retrained.contest, read_backtest(retrained.backtest)[1].timestamps
    assert equal.values == (moments.astype("datetime64[us]") >= np.datetime64("2022-01")).sum() > 0
    assert equal.are_new and not equal.is_clearly_lost
    weak = series.fit(table, rival=result.blob, algorithms=("naive",))[0].contest
    assert weak.is_clearly_lost and weak.rival_score == equal.rival_score
    unchanged = series.fit(series.table(values[:, :84]), rival=result.blob, algorithms=("naive",))
    assert unchanged[0].contest.is_clearly_lost and not unchanged[0].contest.are_new


def test_a_new_series_borrows_parameters(series, panel):
    values = series.seasonal(1, 66, seed=5)
    table = series.table(values[:, :60], start="2017-01").set_column(0, "id", [["new"] * 60])
    forecasts = _continued(panel[2], table).forecasts
    np.testing.assert_allclose(forecasts.values, values[:, 60:], rtol=0.2)


def test_stock_onnxruntime_gives_the_forecasts(panel):
    _, result, model = panel
    names = ["series", "ts", "forecast", "low", "high"]
    keys, moments, *numbers = open_session(result.blob).run(names, {})
    assert list(keys) == list(model.panel.keys)
    assert (moments == model.forecasts.timestamps).all()
    np.testing.assert_array_equal(numbers, list(banded(model, None).values()))


def test_a_damaged_blob_is_refused(panel):
    _, result, model = panel
    inspect(result.blob)
    foreign = onnx.load_model_from_string(result.blob)
    foreign.graph.node[1].op_type = "Neg"
    first, *others = model.members
    for blob in (
        result.blob[: len(result.blob) // 2],
        foreign.SerializeToString(),
        result.blob.replace(b'"horizon": 6', b'"horizon": 7'),
        result.blob.replace(b'"raw": false', b'"raw": "bad"'),
        write_blob(replace(model, panel=replace(model.panel, lengths=model.panel.lengths + 1))),
        write_blob(replace(model, members=(replace(first, weight=5.0), *others))),
        write_blob(replace(model, members=(replace(first, parameters=np.ones((2, 1))), *others))),
    ):
        with pytest.raises(InvalidModel):
            inspect(blob)


def test_random_walks_get_the_naive_forecast(series):
    walks = 100 + np.random.default_rng(0).normal(size=(8, 300)).cumsum(axis=1)
    methods = ("mean", "drift", "theta", "damped_trend", "linear")
    fits = [series.fit(series.table(w, unit="D"), 10, algorithms=methods) for w in (*walks, walks)]
    assert sum("naive" in _kinds(result) for result, _ in fits[:-1]) >= 7
    assert (fits[-1][1].forecasts.values == walks[:, -1:]).all()


@pytest.mark.parametrize("length", [1, 2, 3, 4, 5, 8, 13, 25])
def test_any_length_gets_a_forecast_inside_a_band(series, length):
    table = series.table(series.seasonal(1, length))
    methods = None if length == 25 else tuple(set(CANDIDATES) - {"lightgbm", *FRAMINGS})
    _, model = series.fit(table, 12, algorithms=methods, frequency=Calendar.parse("month"))
    forecast, low, high = banded(model, None).values()
    assert ((low >= 0) & (low < forecast) & (forecast < high) & (high < 1e4)).all()


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e15, 0), (1, -1e3), (1, 1e9)])
def test_scale_and_sign_do_not_matter(series, scale, shift):
    values = series.seasonal(3, 78) * scale + shift
    _, model = series.fit(series.table(values[:, :72]), algorithms=("theta", "ets", "linear"))
    error = np.abs(model.forecasts.values - values[:, 72:]).mean()
    assert error < 0.4 * np.abs(values[:, 71:72] - values[:, 72:]).mean()


def test_squared_errors_forecast_the_rate_of_rare_demand(series):
    table = series.table(np.random.default_rng(0).poisson(0.25, (30, 150)), unit="D")
    methods = ("mean", "croston", "tsb", "ses")
    _, model = series.fit(table, algorithms=methods, metric="rmsse")
    assert model.forecasts.values.mean() == pytest.approx(0.25, abs=0.04)
    assert not series.fit(table, algorithms=methods)[1].forecasts.values.any()


def test_known_columns_enter_only_where_they_help(series):
    generator = np.random.default_rng(0)
    known = {
        "price": generator.uniform(8, 12, (4, 200)),
        "deal": generator.choice(["none", "none", "none", "flyer"], (4, 200)),
        "noise": generator.normal(size=(4, 200)),
    }
    values = series.seasonal(4, 200, 7) * np.exp(-0.1 * known["price"] + (known["deal"] == "flyer"))
    table = series.table(values[:, :190], unit="D", **{k: v[:, :190] for k, v in known.items()})
    future = series.table(values, unit="D", **known).drop_columns("y")
    result, model = series.fit(table, 7, future=future)
    used = {each.feature: each.used for each in result.features if each.type == "future"}
    assert used == {"price": True, "deal": True, "noise": False}
    np.testing.assert_allclose(model.forecasts.values, values[:, 190:197], rtol=0.2)

    dearer = future.set_column(2, "price", pa.array(known["price"].ravel() + 2))
    moved = model.updated(None, dearer, lambda: None).forecasts.values / model.forecasts.values
    np.testing.assert_allclose(moved, np.exp(-0.2), rtol=0.03)
    longer = series.table(values, unit="D", **known)
    with pytest.raises(DataError, match='no value of "price" for "s000" at 2015-07-20'):
        _continued(model, longer, future)


def test_a_calendar_of_holidays_needs_no_keys_and_no_column_in_the_source(series):
    holiday = np.random.default_rng(0).random(210) < 0.1
    holiday[203] = True
    values = series.seasonal(3, 210, 7) * np.where(holiday, 0.2, 1)
    future = series.table(values[0], unit="D", holiday=holiday).drop_columns(["y", "id"])
    _, model = series.fit(series.table(values[:, :200], unit="D"), 7, future=future)
    np.testing.assert_allclose(model.forecasts.values, values[:, 200:207], rtol=0.25)


def test_the_time_of_year_enters_daily_series(series):
    values = series.seasonal(2, 1560, 7) * (1 + 0.5 * np.sin(np.arange(1560) * 4 * np.pi / 365.25))
    result, model = series.fit(series.table(values[:, :1500], unit="D"), 60)
    assert [driver.kind for driver in model.drivers] == ["yearly"]
    assert np.abs(model.forecasts.values / values[:, 1500:] - 1).mean() < 0.07
    inspect(result.blob)


def test_a_series_that_leads_another_enters(series):
    generator = np.random.default_rng(0)
    walk = 100 + generator.normal(size=406).cumsum()
    values = np.array([walk[3:], 2 * walk[:-3] + 0.1 * generator.normal(size=403)])
    _, model = series.fit(series.table(values[:, :400], unit="D"), 3)
    np.testing.assert_allclose(model.forecasts.values[1], values[1, 400:], atol=0.5)


def test_totals_add_up_also_from_newer_history(series):
    values = series.seasonal(6, 66)
    values[5, :30] = np.nan
    regions = np.array(["north", "north", "north", "so/uth", "so/uth", "*"])[:, None]
    options = {"series": ("region", "id"), "totals": True}
    _, model = series.fit(series.table(values[:, :60], region=regions), **options)
    for each in (model, _continued(model, series.table(values, region=regions))):
        made = dict(zip(each.forecasts.keys, each.forecasts.values, strict=True))
        assert len(made) == 10
        np.testing.assert_allclose(
            made["north / *"], sum(made[f"north / s00{n}"] for n in range(3))
        )
        regional = made["north / *"] + made["so\\/uth / *"] + made["\\* / *"]
        np.testing.assert_allclose(made["* / *"], regional)
    np.testing.assert_allclose(model.forecasts.values[-1], values[:, 60:].sum(axis=0), rtol=0.08)


def test_a_method_that_crashes_costs_only_itself(series, monkeypatch):
    monkeypatch.setitem(CANDIDATES, "ses", Candidate(lambda lesson: os._exit(9)))
    result = fit(series.request(series.table(series.seasonal(3, 72))), Link(lambda progress: None))
    assert [trial.algorithm for trial in result.trials if trial.state == "failed"] == ["ses"]
    assert not result.fallback


def test_with_no_time_it_serves_a_naive_forecast_and_says_why(series):
    stopping = threading.Event()
    stopping.set()
    table = series.table(series.seasonal(3, 72))
    for options in ({"seconds": 0}, {"link": Link(lambda progress: None, stopping)}):
        result, model = series.fit(table, **options)
        assert result.fallback and list(_weights(model)) == ["seasonal_naive"]
        assert "time ran out" in result.findings[0].message


def test_a_second_attempt_repeats_no_work_unless_the_rows_have_changed(series):
    values, entries = series.seasonal(3, 72), []

    def attempt(values):
        link = Link(lambda progress: None, journal=Journal(list(entries), entries.append))
        return series.fit(series.table(values), link=link)[0]

    first, second = attempt(values), attempt(values)
    assert first.trials and not second.trials
    assert first.blob == second.blob
    assert len(attempt(values + 1).trials) == len(first.trials)


def test_forecasting_imports_no_training_library(panel, tmp_path):
    (tmp_path / "model").write_bytes(panel[1].blob)
    script = """if True:
        import sys, dbautoml.workflows.forecast as workflow
        model = workflow.read_blob(open("model", "rb").read())
        model.updated(model.panel, None, lambda: None)
        print(*sys.modules)
    """
    loaded = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True
    ).split()
    assert "onnxruntime" in loaded
    assert not {"lightgbm", "numba", "scipy", "sklearn", "statsforecast"} & set(loaded)
