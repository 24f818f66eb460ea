"""Every forecasting method, as it runs once it is fitted. `fitting` estimates the parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dbautoml.forecasting.history import History, Outlook
from dbautoml.forecasting.methods import ces, shared, simple, smoothing, theta
from dbautoml.forecasting.methods.smoothing import Form
from dbautoml.forecasting.windows import AdjustedWindows, Windows
from dbautoml.scoring.model import Floats

# A row of numbers for each series, NaN where it was not estimated; or the bytes of an ONNX file.
Parameters = NDArray[Any]


@dataclass(frozen=True)
class Plain:
    run: Callable[[Floats, Outlook], Floats]

    def forecast(self, history: History, parameters: Parameters, outlook: Outlook) -> Floats:
        forecasts = np.empty((len(history), outlook.horizon))
        for rows, block in history.blocks():
            forecasts[rows] = self.run(block, outlook)
        return forecasts


@dataclass(frozen=True)
class Local:
    """Has parameters for each series."""

    run: Callable[[Floats, Floats, Outlook], Floats]
    # So many of its first parameters do not depend on a series' scale, and suit another series.
    lendable: int

    def completed(self, parameters: Floats) -> Floats:
        """A series with none borrows those of the most typical series."""
        absent = np.isnan(parameters[:, 0])
        known = parameters[~absent, : self.lendable]
        if not absent.any() or not len(known):
            return parameters
        completed = parameters.copy()
        typical = np.abs(known - np.median(known, axis=0)).sum(axis=1).argmin()
        completed[absent, : self.lendable] = known[typical]
        return completed

    def forecast(self, history: History, parameters: Parameters, outlook: Outlook) -> Floats:
        forecasts = np.empty((len(history), outlook.horizon))
        completed = self.completed(parameters)
        for rows, block in history.blocks():
            forecasts[rows] = self.run(block, completed[history.series[rows]], outlook)
        return forecasts


@dataclass(frozen=True)
class Shared:
    """One model for all series."""

    run: Callable[[History, bytes, Outlook], Floats]

    def forecast(self, history: History, parameters: Parameters, outlook: Outlook) -> Floats:
        return self.run(history, parameters.tobytes(), outlook)


FORMS = {
    "ses": Form(),
    "damped_trend": Form(),
    "ets": Form(),
    "hw_additive": Form(1),
    "hw_additive_damped": Form(1),
    "hw_multiplicative": Form(1, multiplicative=True),
    "hw_multiplicative_damped": Form(1, multiplicative=True),
    "multi_season": Form(2),
}
FRAMINGS = {"linear": Windows, "network": Windows, "adjusted_network": AdjustedWindows}
# What the others have to beat. These see the series as they are, with no effect taken out.
BASELINES = ("naive", "seasonal_naive", "zero")

METHODS: dict[str, Plain | Local | Shared] = {
    "naive": Plain(simple.naive),
    "seasonal_naive": Plain(simple.seasonal_naive),
    "zero": Plain(simple.zero),
    "mean": Plain(simple.mean),
    "drift": Plain(simple.drift),
    "croston": Plain(simple.croston),
    "tsb": Plain(simple.tsb),
    "theta": Local(theta.forecast, theta.PARAMETERS),
    "optimized_theta": Local(theta.forecast, theta.PARAMETERS),
    "ces": Local(ces.forecast, ces.PARAMETERS),
    **{
        name: Local(partial(smoothing.forecast, form), smoothing.PARAMETERS)
        for name, form in FORMS.items()
    },
    **{name: Shared(partial(shared.by_network, kind)) for name, kind in FRAMINGS.items()},
    "lightgbm": Shared(shared.by_trees),
}
