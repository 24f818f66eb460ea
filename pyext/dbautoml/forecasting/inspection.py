"""Inspects the forecast blob on stdin, and writes to stdout why it is refused, if it is."""

import math
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from dbautoml.errors import InvalidModel
from dbautoml.forecasting import output
from dbautoml.forecasting.blob import read_blob, write_blob
from dbautoml.forecasting.forecaster import Forecaster
from dbautoml.forecasting.intervals import LEVELS
from dbautoml.forecasting.model import Model, Plan
from dbautoml.forecasting.options import MAX_HORIZON, MAX_SEASON
from dbautoml.forecasting.periods import WEEK, is_zone
from dbautoml.scoring.blob import inspection
from dbautoml.scoring.blob.reader import blaming_the_blob

_SERIES_TO_TRY = 50


def inspect(blob: bytes) -> None:
    """Raises InvalidModel unless the file is the one that we would write for a sound model."""
    model = read_blob(blob)
    with blaming_the_blob():
        _require(_has_type(model.plan, Plan), "a setting is of the wrong type")
        _check_plan(model.plan)
        _check_arrays(model)
        _require(_same_graph(write_blob(model), blob), "its graph is not the one for its model")
        for member in model.members:
            if member.method == "lightgbm":
                inspection.inspect(member.parameters.tobytes())
        _try(model)


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise InvalidModel(f"The blob is damaged: {otherwise}")


def _same_graph(ours: bytes, theirs: bytes) -> bool:
    parts = ("graph", "functions", "opset_import")
    first, second = inspection.parse(ours), inspection.parse(theirs)
    return all(getattr(first, part) == getattr(second, part) for part in parts)


def _has_type(value: Any, kind: Any) -> bool:
    origin, choices = get_origin(kind), get_args(kind)
    if origin is Literal:
        return value in choices
    if origin is UnionType:
        return any(_has_type(value, choice) for choice in choices)
    if origin is tuple:
        return isinstance(value, tuple) and all(_has_type(each, choices[0]) for each in value)
    if is_dataclass(kind):
        hints = get_type_hints(kind)
        return all(_has_type(getattr(value, f.name), hints[f.name]) for f in fields(kind))
    return type(value) is kind


def _check_plan(plan: Plan) -> None:
    calendar = plan.grid.calendar
    _require(1 <= plan.horizon <= MAX_HORIZON and 0 < plan.level < 1, "a setting is out of range")
    seasons = plan.seasons
    _require(len(seasons) <= 2 and all(1 < s <= MAX_SEASON for s in seasons), "a season is odd")
    _require(0 < calendar.step < 2**56 and 1 <= calendar.day <= 31, "its calendar is odd")
    _require(max(abs(calendar.offset), abs(calendar.lead)) < 2**56, "its calendar is odd")
    _require(all(0 <= slot < WEEK // calendar.step for slot in calendar.slots), "a slot is odd")
    _require(calendar.zone is None or is_zone(calendar.zone), "its time zone is unknown")


def _check_arrays(model: Model) -> None:
    panel, made, intervals = model.panel, model.forecasts, model.intervals
    count, horizon = len(panel), model.plan.horizon
    _require(count and len(set(panel.keys)) == count, "its series are not distinct")
    _require(((panel.lengths > 0) & (panel.lengths < 2**31)).all(), "a series has no history")
    cells = int(panel.lengths.sum()) + count * horizon
    integers = {(count,): [panel.first, panel.lengths, panel.shifts]}
    shapes = [
        *((array, shape, np.int64) for shape, arrays in integers.items() for array in arrays),
        (made.timestamps, (count, horizon), np.int64),
        (made.values, (count, horizon), np.float64),
        *((each, (count,), np.float64) for each in (made.spreads, made.floors, intervals.factors)),
        (panel.values, (cells,), np.float64),
        (panel.known, (sum(each.width for each in model.plan.columns.known), cells), np.float64),
        (intervals.growth, (horizon,), np.float64),
        (intervals.quantiles, LEVELS.shape, np.float64),
    ]
    is_right = all(array.shape == shape and array.dtype == kind for array, shape, kind in shapes)
    _require(is_right, "an array has the wrong shape")
    finite = (made.values, made.spreads, panel.values[panel.starts], *vars(intervals).values())
    _require(all(np.isfinite(each).all() for each in finite), "a number is not finite")
    _require(intervals.lag in (1, model.plan.outlook.season), "a season is odd")
    weights = [member.weight for member in model.members]
    _require(math.isclose(sum(weights), 1) and min(weights) > 0, "its weights do not add up")


def _try(model: Model) -> None:
    """What an index out of range would break is plain NumPy, and so raises here."""
    positions, outlook = np.arange(len(model.panel)), model.plan.outlook
    drivers = [driver.reordered(positions) for driver in model.drivers]
    forecaster = Forecaster(model.panel, outlook, False, drivers)
    members = [member.reordered(positions) for member in model.members]
    forecaster.by_blend(members, forecaster.history.take(slice(_SERIES_TO_TRY)))
    output.forecast_table(model, None)


if __name__ == "__main__":
    inspection.main(inspect)
