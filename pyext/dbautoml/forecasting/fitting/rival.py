"""Backtests the version that a retraining would replace, on the new model's test window."""

from dataclasses import dataclass, replace

import numpy as np

from dbautoml.errors import AutoMLError
from dbautoml.forecasting.blob import read_blob
from dbautoml.forecasting.fitting.backtest import Window
from dbautoml.forecasting.fitting.reading import Reading
from dbautoml.forecasting.fitting.significance import p_of_gain
from dbautoml.forecasting.request import Contest, ForecastRequest
from dbautoml.scoring.model import Floats

# The new model is backtested with parameters from less history than it will serve with.
_ALLOWANCE, _CHANCE = 1.1, 0.05
# So large a gap over so many values needs no test.
_PLAIN_GAP, _FEWEST_VALUES = 2, 12


@dataclass(frozen=True, eq=False)
class Rival:
    window: Window  # with only the values that judge
    forecasts: Floats
    is_unseen: bool

    @classmethod
    def of(cls, request: ForecastRequest, reading: Reading, test: Window) -> "Rival | None":
        """None where there is no rival, or it cannot forecast these rows."""
        if request.rival is None:
            return None
        model = read_blob(request.rival)
        if model.plan.grid.calendar != reading.plan.grid.calendar:
            return None
        try:
            newer = model.continued(model.tabulated(request.table))
            by, members = model.moved_to(newer, request.future)
        except AutoMLError:
            return None
        series = by.panel.positions(reading.panel.keys)[test.rows.series]
        whole = by.history.take(series)
        back = whole.origin - test.rows.origin
        usable = (series >= 0) & (back >= 0) & (back < whole.lengths)
        forecasts = np.full((len(back), model.plan.horizon), np.nan)
        forecasts[usable] = by.by_blend(members, whole.take(usable).earlier(back[usable]))

        stored = model.panel.positions(reading.panel.keys)[test.rows.series]
        periods = test.rows.origin[:, None] + np.arange(test.actual.shape[1])
        judged = usable[:, None] & ~np.isnan(test.actual)
        unseen = judged & ((stored < 0)[:, None] | (periods >= model.panel.origins[stored, None]))
        actual = np.where(unseen if unseen.any() else judged, test.actual, np.nan)
        return cls(replace(test, actual=actual), forecasts, bool(unseen.any()))

    def against(self, forecasts: Floats) -> Contest | None:
        window = self.window
        score, own = window.score(forecasts), window.score(self.forecasts)
        if score is None or own is None:
            return None
        values = int(np.count_nonzero(~np.isnan(window.actual)))
        is_plain = score > _PLAIN_GAP * own and values >= _FEWEST_VALUES
        chance = p_of_gain(window, self.forecasts, forecasts, window.actual.shape[1])
        is_lost = score > _ALLOWANCE * own + 1e-9 and (is_plain or chance < _CHANCE)
        return Contest(score, own, values, self.is_unseen, is_lost)
