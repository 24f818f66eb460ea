"""A model's forecasts, history and backtest as Arrow, in the columns of `results`."""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dbautoml.analysis.report.forecast_facts import Tested
from dbautoml.forecasting.history import Integers
from dbautoml.forecasting.intervals import band
from dbautoml.forecasting.keys import values_of
from dbautoml.forecasting.model import Model
from dbautoml.forecasting.panel import Panel
from dbautoml.manifest import NULL_TEXT
from dbautoml.scoring.model import Floats


def _series(keys: Sequence[str], positions: Integers) -> pa.Array:
    return pa.array([None if key == NULL_TEXT else key for key in keys], pa.string()).take(
        positions
    )


def _timestamps(moments: Integers) -> pa.Array:
    return pa.array(moments.ravel(), pa.timestamp("us"))


def _numbers(values: Floats) -> pa.Array:
    return pa.array(values.ravel(), pa.float64(), from_pandas=True)


def banded(model: Model, level: float | None) -> dict[str, Floats]:
    made, widths = model.forecasts, model.intervals.widths(level or model.plan.level)
    low, high = band(made.values, made.spreads, made.floors, widths)
    return {"forecast": made.values, "low": low, "high": high}


def forecast_table(model: Model, level: float | None) -> pa.Table:
    made = model.forecasts
    series = _series(made.keys, np.repeat(np.arange(len(made.keys)), model.plan.horizon))
    numbers = {name: _numbers(values) for name, values in banded(model, level).items()}
    return pa.table({"series": series, "ts": _timestamps(made.timestamps), **numbers})


def timeline_table(model: Model, history: Panel, reference: str, level: float | None) -> pa.Table:
    """`history` has the model's series, in order, and ends where its forecasts begin."""
    series, ahead, columns = history.cell_series, ~history.is_past, model.plan.columns
    numbers = {"actual": history.values}
    for name, values in banded(model, level).items():
        numbers[name] = np.full(len(series), np.nan)
        numbers[name][ahead] = values.ravel()
    moments = model.plan.grid.calendar.timestamps(history.cell_periods, history.shifts[series])
    parts = [values_of(key) if columns.escapes_keys else [key] for key in history.keys]
    keys = (
        {
            name: None if value == NULL_TEXT else value
            for name, value in zip(columns.keys, values, strict=False)
        }
        for values in parts
    )
    return pa.table(
        {
            "series": _series(history.keys, series),
            "ts": _timestamps(moments),
            **{name: _numbers(values) for name, values in numbers.items()},
            "keys": pa.array([json.dumps(each, ensure_ascii=False) for each in keys]).take(series),
            "is_total": np.array([None in values for values in parts])[series],
            "model_version": pa.repeat(reference, len(series)),
        }
    )


def backtest_table(keys: Sequence[str], tested: Tested) -> pa.Table:
    rows, steps = np.nonzero(~np.isnan(tested.actual))
    names = ("actual", "forecast", "low", "high", "naive")
    return pa.table(
        {
            "series": _series(keys, tested.series[rows]),
            "ts": _timestamps(tested.timestamps[rows, steps]),
            "step": steps + 1,
            **{name: getattr(tested, name)[rows, steps] for name in names},
        }
    )
