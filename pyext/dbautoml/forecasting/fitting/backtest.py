"""Rolling-origin backtests. One window makes every choice, and a later one gives the score.

|------ parameters are fitted ------|---- choice ----|-- test --|  the history's end
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dbautoml.forecasting.forecaster import Forecaster
from dbautoml.forecasting.history import History, Integers, row_means
from dbautoml.forecasting.panel import Panel
from dbautoml.scoring.model import Floats

FEWEST_PERIODS = 3

# Forecasts that each window aims for, its least and most origins, and its most of the history.
_CHOICE_ROWS, _CHOICE_ORIGINS, _CHOICE_SHARE = 3000, (3, 60), 0.25
_TEST_ROWS, _TEST_ORIGINS, _TEST_SHARE = 400, (1, 40), 0.2
_MOST_SERIES, _MOST_STEPS = 4000, 80_000


@dataclass(frozen=True)
class Layout:
    """Origins, as periods before each series' end."""

    steps: int  # how much of the horizon a history of this length can test
    choice: Integers
    test: Integers

    @classmethod
    def of(cls, panel: Panel) -> "Layout":
        length = float(np.median(np.repeat(panel.lengths, np.minimum(panel.lengths, 50))))
        steps = int(np.clip(length * _TEST_SHARE, 1, panel.horizon))

        def origins(rows: int, limits: tuple[int, int], share: float, nearest: int) -> Integers:
            count = int(np.clip(round(rows / len(panel)), *limits))
            wanted = steps + (count - limits[0]) * max(steps // 2, 1)
            span = max(steps, min(wanted, int(share * length)))
            return np.unique(np.linspace(span, nearest, count).round().astype(np.int64))

        test = origins(_TEST_ROWS, _TEST_ORIGINS, _TEST_SHARE, steps)
        choice = origins(_CHOICE_ROWS, _CHOICE_ORIGINS, _CHOICE_SHARE, max(steps // 3, 1))
        return cls(steps, choice + test.max(), test)

    @property
    def held_back(self) -> int:
        return int(self.choice.max())

    def before_the_test(self, history: History) -> History:
        return _cut(history, int(self.test.max()))

    def for_fitting(self, history: History) -> History:
        return _cut(history, self.held_back)


def _cut(history: History, periods: int) -> History:
    """A series that is not as long keeps its first value."""
    return history.earlier(np.minimum(periods, history.lengths - 1))


@dataclass(frozen=True, eq=False)
class Window:
    """Series at several origins, and what followed."""

    rows: History
    back: Integers  # each row's origin, in periods before its series' end
    actual: Floats  # (rows, steps), NaN where it is missing, past the window, or too early to judge
    scales: Floats
    squared: bool

    @classmethod
    def of(
        cls, by: Forecaster, series: Integers, origins: Integers, end: int, steps: int, metric: str
    ) -> "Window":
        whole = by.history.take(np.repeat(series, len(origins)))
        back = np.tile(origins, len(series))
        rows, back = whole.take(whole.lengths > back), back[whole.lengths > back]
        rows, ahead = rows.earlier(back), np.arange(steps)
        judged = (ahead < (back - end)[:, None]) & (rows.lengths >= FEWEST_PERIODS)[:, None]
        actual = np.where(judged, by.panel.values[rows.stop[:, None] + ahead], np.nan)
        seen = _cut(by.history.take(series), end or int(origins.max()))
        scales = _scales(seen, by.outlook.season, metric == "rmsse")
        return cls(
            rows, back, actual, scales[np.searchsorted(series, rows.series)], metric == "rmsse"
        )

    @cached_property
    def judged(self) -> Integers:
        """The rows that have something to be judged by."""
        return np.flatnonzero(~np.isnan(self.actual).all(axis=1))

    def errors(self, forecasts: Floats) -> Floats:
        """Scaled, and absolute or squared."""
        errors = np.abs(forecasts[:, : self.actual.shape[1]] - self.actual) / self.scales[:, None]
        return errors**2 if self.squared else errors

    def row_losses(self, forecasts: Floats) -> Floats:
        return row_means(self.errors(forecasts))[self.judged]

    def series_losses(self, forecasts: Floats) -> Floats:
        groups = np.unique(self.rows.series[self.judged], return_inverse=True)[1]
        means = np.bincount(groups, self.row_losses(forecasts)) / np.bincount(groups)
        return np.sqrt(means) if self.squared else means

    def score(self, forecasts: Floats) -> float | None:
        return float(self.series_losses(forecasts).mean()) if len(self.judged) else None


def _scales(rows: History, season: int, squared: bool) -> Floats:
    """The error of the seasonal naive forecast one season ahead, over the history so far."""
    scales, power = np.empty(len(rows)), 2 if squared else 1
    for at, block in rows.blocks():
        scale = np.zeros(len(block))
        # Where that is nothing: of the naive forecast, then of a forecast of zero.
        for errors in (block[:, season:] - block[:, :-season], np.diff(block), block):
            measured = row_means(np.abs(errors) ** power) ** (1 / power)
            scale = np.where(scale > 1e-9 * row_means(np.abs(block)), scale, measured)
        scales[at] = np.where(scale > 0, scale, 1)
    return scales


@dataclass(frozen=True, eq=False)
class Backtest:
    layout: Layout
    series: Integers  # all, or a sample of very many
    choice: Window
    test: Window

    @classmethod
    def of(cls, by: Forecaster, layout: Layout, metric: str, seed: int) -> "Backtest":
        series = np.arange(len(by.panel))
        most = min(_MOST_SERIES, max(_MOST_STEPS // by.panel.horizon, 200))
        if len(series) > most and not by.totals:
            series = np.sort(np.random.default_rng(seed).choice(series, most, replace=False))
        end, steps = int(layout.test.max()), layout.steps
        choice = Window.of(by, series, layout.choice, end, steps, metric)
        return cls(layout, series, choice, Window.of(by, series, layout.test, 0, steps, metric))
