"""Runs methods on a panel. Backtests and served forecasts take this one path."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dbautoml.forecasting import hierarchy
from dbautoml.forecasting.drivers import Driver
from dbautoml.forecasting.history import History, Integers, Mask, Outlook
from dbautoml.forecasting.intervals import volatility
from dbautoml.forecasting.methods import BASELINES, METHODS, Local, Parameters
from dbautoml.forecasting.panel import Panel
from dbautoml.scoring.model import Floats

# A forecast stays within this many ranges of its history, plus what a straight line would cover.
_FARTHEST = 3


@dataclass(frozen=True, eq=False)
class Member:
    method: str
    weight: float
    parameters: Parameters

    def reordered(self, positions: Integers) -> "Member":
        """For a panel whose series were at these positions, or are new (-1)."""
        method = METHODS[self.method]
        if not isinstance(method, Local):
            return self
        with_new = np.vstack([self.parameters, np.full(self.parameters.shape[1], np.nan)])
        return replace(self, parameters=method.completed(with_new)[positions])

    def restarted(self, series: Mask) -> "Member":
        """These series now begin at another period, where their first states do not hold."""
        method = METHODS[self.method]
        if not isinstance(method, Local):
            return self
        parameters = self.parameters.copy()
        parameters[series, method.lendable :] = np.nan
        return replace(self, parameters=parameters)


class Forecaster:
    def __init__(
        self, panel: Panel, outlook: Outlook, totals: bool, drivers: Sequence[Driver] = ()
    ) -> None:
        self.panel, self.outlook, self.totals, self.drivers = panel, outlook, totals, drivers
        # Each series from its end. `earlier` gives the rows of a backtest.
        self.history = panel.history(panel.filled(outlook.season))
        self.effects = [each.effect(panel, self.history.values, outlook) for each in drivers]
        self._adjusted = self.history.values
        for effect in self.effects:
            self._adjusted = effect.removed_from(self._adjusted)

    def driven_by(self, drivers: Sequence[Driver]) -> "Forecaster":
        return Forecaster(self.panel, self.outlook, self.totals, drivers)

    def adjusted(self, rows: History) -> History:
        return replace(rows, values=self._adjusted)

    def by_method(self, method: str, parameters: Parameters, rows: History) -> Floats:
        if not len(rows):
            return np.empty((0, self.outlook.horizon))
        is_baseline = method in BASELINES
        with np.errstate(all="ignore"):
            seen = rows if is_baseline else self.adjusted(rows)
            forecasts = _tamed(METHODS[method].forecast(seen, parameters, self.outlook), seen)
        for effect in [] if is_baseline else reversed(self.effects):
            forecasts = effect.added_to(forecasts, rows)
        return np.maximum(forecasts, floors(rows)[:, None])

    def by_blend(
        self, members: Sequence[Member], rows: History, poll: Callable[[], None] = lambda: None
    ) -> Floats:
        forecasts = []
        for member in members:
            poll()
            forecasts.append(self.by_method(member.method, member.parameters, rows))
        return self.blended(forecasts, [member.weight for member in members], rows)

    def blended(
        self, forecasts: Sequence[Floats], weights: Sequence[float], rows: History
    ) -> Floats:
        # Written so that members that agree give exactly their value.
        blend = forecasts[0] + sum(
            weight * (each - forecasts[0]) for weight, each in zip(weights, forecasts, strict=True)
        )
        if not self.totals or not len(rows):
            return blend
        parents = hierarchy.parents_of(self.panel.keys)
        scales = volatility(rows, self.outlook.season)
        return hierarchy.reconcile(blend, rows, parents, scales, floors(rows))


def floors(rows: History) -> Floats:
    """What has never been negative is not forecast to be."""
    return np.where(_extremes(rows, np.minimum) >= 0, 0, -np.inf)


def _extremes(rows: History, extreme: np.ufunc) -> Floats:
    if not len(rows):
        return np.empty(0)
    # In order, so that the stretches between the rows, which are reduced too, cost one pass.
    order = np.argsort(rows.start, kind="stable")
    result = np.empty(len(rows))
    edges = np.column_stack([rows.start[order], rows.stop[order]]).ravel()
    result[order] = extreme.reduceat(rows.values, edges)[::2]
    return result


def _tamed(forecasts: Floats, rows: History) -> Floats:
    """No method may give NaN, or run away. A row with too little to learn from keeps its level."""
    least, most = _extremes(rows, np.minimum)[:, None], _extremes(rows, np.maximum)[:, None]
    lengths, last = rows.lengths[:, None], rows.values[rows.stop - 1, None]
    room = (most - least) * (_FARTHEST + 2 * np.arange(1, forecasts.shape[1] + 1) / lengths)
    bounded = np.clip(forecasts, least - room, most + room)
    return np.where(np.isnan(bounded) | (lengths < 3), last, bounded)
