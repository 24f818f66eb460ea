"""Exponential smoothing: a level, a damped trend, and any number of seasons.

A series keeps only its parameters. States are rebuilt from its history, so newer or corrected
history needs no new fit. One pass serves many series, and many sets of parameters for each.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dbautoml.forecasting.history import (
    Outlook,
    first_values,
    fit_lines,
    row_means,
    started_rows,
)
from dbautoml.forecasting.seasonality import adjust, find_pattern, is_positive
from dbautoml.scoring.model import Floats

# The parameters. A damping of 0 means no trend; `carry` is the errors' autocorrelation.
ALPHA, BETA, GAMMA, DAMPING, CARRY = range(5)
PARAMETERS = 5
# Two more may follow: the states before the first value, or NaN to take them from the data.
LEVEL, TREND = 5, 6

_FIRST_POINTS = 10


@dataclass(frozen=True)
class Form:
    seasons: int = 0  # how many of the outlook's it smooths; with none, the first is divided out
    multiplicative: bool = False  # smooths the logarithm of a positive series


class Smoother:
    """The states of a block's rows, as (rows, sets of parameters)."""

    def __init__(self, block: Floats, parameters: Floats, seasons: tuple[int, ...]) -> None:
        self._block = block
        self._alpha, self._beta, self._gamma, self._damping, self._carry = (
            np.ascontiguousarray(parameters[..., at]) for at in range(PARAMETERS)
        )
        shape, rest = self._alpha.shape, block
        self._seasons = []
        for season in seasons:
            pattern = find_pattern(rest, season, np.zeros(len(block), np.bool_), memory=1.0)
            rest = pattern.removed_from(rest)
            self._seasons.append(np.repeat(pattern.effects.T[..., None], shape[1], axis=2))
        beginning = first_values(rest, _FIRST_POINTS)
        slope = fit_lines(first_values(rest, 3 * _FIRST_POINTS))[1]
        self._trend = (self._damping > 0) * slope[:, None]
        middle = row_means(np.where(np.isnan(beginning), np.nan, np.arange(1, _FIRST_POINTS + 1)))
        # A quick smoother trusts the first value, and a slow one the mean of the first few.
        slow = row_means(beginning)[:, None] - self._trend * middle[:, None]
        self._level = slow + self._alpha * (beginning[:, :1] - self._trend - slow)
        if parameters.shape[-1] > PARAMETERS:
            given = ~np.isnan(parameters[..., LEVEL])
            self._level[given], self._trend[given] = parameters[given][:, [LEVEL, TREND]].T
        self._error = np.zeros(shape)

    def steps(self) -> Iterator[tuple[int, int, Floats]]:
        """Takes in a column at a time, and yields it, the rows begun, and their one-step errors."""
        for column, rows in enumerate(started_rows(self._block)):
            level, trend = self._level[:rows], self._trend[:rows]
            effects = [season[column % len(season), :rows] for season in self._seasons]
            trend *= self._damping[:rows]
            level += trend
            error = self._block[:rows, column, None] - sum(effects, level)
            level += self._alpha[:rows] * error
            trend += self._beta[:rows] * error
            for effect in effects:
                effect += self._gamma[:rows] * error
            surprise = error - self._carry[:rows] * self._error[:rows]
            self._error[:rows] = error
            yield column, rows, surprise

    def ahead(self, column: int, steps: int, rows: int) -> Floats:
        """The forecast so many steps after the column that was last taken in."""
        damping = self._damping[:rows]
        damped = damping * (1 - damping**steps) / np.maximum(1 - damping, 1e-12)
        trend = self._trend[:rows] * np.where(damping < 1 - 1e-6, damped, steps)
        effects = (season[(column + steps) % len(season), :rows] for season in self._seasons)
        carried = self._error[:rows] * self._carry[:rows] ** steps
        return sum(effects, self._level[:rows] + trend + carried)


def prepared(block: Floats, form: Form, outlook: Outlook) -> Floats:
    """What the smoother runs on."""
    if not form.seasons:
        return adjust(block, outlook.season)[0]
    logged = is_positive(block)[:, None] & form.multiplicative
    return np.where(logged, np.log(np.where(logged, block, 1)), block)


def forecast(form: Form, block: Floats, parameters: Floats, outlook: Outlook) -> Floats:
    seasons = outlook.seasons[: form.seasons]
    smoother = Smoother(prepared(block, form, outlook), parameters[:, None], seasons)
    for _ in smoother.steps():
        pass
    rows, width = block.shape
    ahead = np.hstack([smoother.ahead(width - 1, h + 1, rows) for h in range(outlook.horizon)])
    if not form.seasons:
        return adjust(block, outlook.season)[1].added_to(ahead, width)
    logged = is_positive(block)[:, None] & form.multiplicative
    return np.where(logged, np.exp(np.minimum(ahead, 700)), ahead)
