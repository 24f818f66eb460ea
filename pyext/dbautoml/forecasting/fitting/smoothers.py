"""Estimates each series' own parameters."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np

from dbautoml.forecasting.fitting.lesson import Candidate, Lesson
from dbautoml.forecasting.history import Integers, Outlook, lengths_of
from dbautoml.forecasting.methods import FORMS, smoothing
from dbautoml.forecasting.seasonality import adjust
from dbautoml.scoring.model import Floats

# States of this many numbers stay in the processor's cache.
_STATES_AT_ONCE = 12_000
_LEVELS = (0.02, 0.1, 0.2, 0.35, 0.55, 0.8, 1.0)
_SEASONS = (0.01, 0.15, 0.4)
_FEWEST_FOR_LIBRARY = 8


def _grid(*, alpha: Floats | tuple[float, ...] = _LEVELS, **others: tuple[float, ...]) -> Floats:
    """`beta` is a share of alpha, and `gamma` of what alpha leaves."""
    axes = [others.get(name, (0.0,)) for name in ("beta", "gamma", "damping", "carry")]
    rows = product(alpha, *axes)
    return np.array([(a, a * b, (1 - 0.9 * a) * g, d, c) for a, b, g, d, c in rows])


_STRAIGHT = _grid(beta=(0.003, 0.03, 0.15), gamma=_SEASONS, damping=(1.0,))
_DAMPED = _grid(beta=(0.01, 0.1, 0.3), gamma=_SEASONS, damping=(0.88, 0.98))
_GRIDS = {
    "ses": _grid(alpha=np.r_[0.02, 0.06, 0.15, np.arange(1, 11) / 10]),
    "damped_trend": _grid(beta=(0.01, 0.06, 0.2, 0.5), damping=(0.85, 0.93, 0.98)),
    "hw_additive": _STRAIGHT,
    "hw_multiplicative": _STRAIGHT,
    "hw_additive_damped": _DAMPED,
    "hw_multiplicative_damped": _DAMPED,
    "multi_season": _grid(
        alpha=(0.003, 0.02, 0.08, 0.3), gamma=(0.02, 0.1, 0.25, 0.45), carry=(0.0, 0.6, 0.9)
    ),
}


def _blocks(lesson: Lesson, most_rows: int) -> Iterator[tuple[Integers, Floats]]:
    """Stops when the time is up. The series that are left then borrow another's parameters."""
    own = lesson.own
    for rows, block in own.blocks(most_rows):
        yield own.series[rows], block
        if time.monotonic() > lesson.deadline:
            return


def by_grid(name: str, lesson: Lesson) -> Floats:
    grid, form = _GRIDS[name], FORMS[name]
    parameters = np.full((lesson.series_count, smoothing.PARAMETERS), np.nan)
    for series, block in _blocks(lesson, _STATES_AT_ONCE // len(grid)):
        weights = _likelihoods(
            smoothing.prepared(block, form, lesson.outlook), grid, form, lesson.outlook
        )
        parameters[series] = weights @ grid / weights.sum(axis=1, keepdims=True)
    return parameters


def _likelihoods(block: Floats, grid: Floats, form: smoothing.Form, outlook: Outlook) -> Floats:
    """Of each set of parameters, by its errors at one step and over the whole horizon.

    One step alone favours trends that do not last. And a mean of the sets, weighted so, is
    steadier than the best of them.
    """
    every_set = np.broadcast_to(grid, (len(block), *grid.shape))
    smoother = smoothing.Smoother(block, every_set, outlook.seasons[: form.seasons])
    near, far = np.full((2, len(block), len(grid)), 1e-300)
    reach = min(outlook.horizon, max(block.shape[1] // 3, 1))
    for column, rows, errors in smoother.steps():
        near[:rows] += np.abs(errors)
        steps = 1 + int(column * 0.618 % 1 * reach)  # spreads evenly, and fits no season
        if column + steps < block.shape[1]:
            later = block[:rows, column + steps, None]
            far[:rows] += np.abs(later - smoother.ahead(column, steps, rows))
    cost = np.nan_to_num(np.log(near) + np.log(far), nan=1e4, posinf=1e4)
    return np.asarray(
        np.exp((cost.min(axis=1, keepdims=True) - cost) * lengths_of(block)[:, None] / 4)
    )


def _theta(lesson: Lesson) -> Floats:
    alpha = by_grid("ses", lesson)[:, smoothing.ALPHA]
    return np.column_stack([alpha, np.full(len(alpha), 2.0)])


def _by_library(
    estimate: Callable[[Floats], tuple[float, ...]], usual: tuple[float, ...], lesson: Lesson
) -> Floats:
    """statsforecast fits the adjusted series, at a tenth of the cost of a seasonal model."""
    parameters = np.full((lesson.series_count, len(usual)), np.nan)
    for series, block in _blocks(lesson, 64):
        for at, row in zip(series, adjust(block, lesson.outlook.season)[0], strict=True):
            values = row[~np.isnan(row)]
            if len(values) >= _FEWEST_FOR_LIBRARY and np.ptp(values) > 0:
                with suppress(Exception):  # It raises that very class where no model fits.
                    parameters[at] = estimate(values)
    if np.isnan(parameters[:, 0]).all():
        parameters[:] = usual
    return parameters


def _ets(values: Floats) -> tuple[float, ...]:
    from statsforecast.models import AutoETS

    model = AutoETS(model="ZZN").fit(values).model_
    alpha, beta, _, damping, level, *slope = model["par"]
    if not slope:
        return alpha, 0, 0, 0, 0, level, 0
    return alpha, beta, 0, np.nan_to_num(damping, nan=1), 0, level, slope[0]


def _optimized_theta(values: Floats) -> tuple[float, ...]:
    from statsforecast.models import OptimizedTheta

    found = OptimizedTheta().fit(values).model_["par"]
    return found["alpha"], found["theta"]


def _ces(values: Floats) -> tuple[float, ...]:
    from statsforecast.models import AutoCES

    found = AutoCES(model="N").fit(values).model_["par"]
    return found["alpha_0"], found["alpha_1"]


def _from_library(
    estimate: Callable[[Floats], tuple[float, ...]], usual: tuple[float, ...], per_series: float
) -> Candidate:
    fit = partial(_by_library, estimate, usual)
    return Candidate(fit, "statsforecast.models", per_series, per_series / 150)


CANDIDATES = {
    **{
        name: Candidate(partial(by_grid, name), per_value=1e-6 + 3e-8 * len(grid))
        for name, grid in _GRIDS.items()
    },
    "theta": Candidate(_theta, per_value=2e-6),
    "ets": _from_library(_ets, (0.5, 0, 0, 0, 0, np.nan, np.nan), 4e-3),
    "optimized_theta": _from_library(_optimized_theta, (0.5, 2), 2.5e-3),
    "ces": _from_library(_ces, (1.3, 1), 5e-4),
}
