"""Theta: simple smoothing of the adjusted series, plus a share of its long-run slope."""

import numpy as np

from dbautoml.forecasting.history import Outlook, fit_lines, lengths_of
from dbautoml.forecasting.methods import smoothing
from dbautoml.forecasting.seasonality import adjust
from dbautoml.scoring.model import Floats

ALPHA, THETA = range(2)
PARAMETERS = 2


def forecast(block: Floats, parameters: Floats, outlook: Outlook) -> Floats:
    adjusted, pattern = adjust(block, outlook.season)
    alpha, theta = np.maximum(parameters[:, ALPHA], 0.01), np.maximum(parameters[:, THETA], 1)
    simple = np.zeros((len(block), smoothing.PARAMETERS))
    simple[:, smoothing.ALPHA] = alpha
    level = smoothing.forecast(smoothing.Form(), adjusted, simple, Outlook(1, (), outlook.phases))
    # The smoothed level lags behind a slope by this many periods.
    lag = (1 - (1 - alpha) ** lengths_of(block)) / alpha
    drift = (1 - 1 / theta) * fit_lines(adjusted)[1]
    ahead = level + drift[:, None] * (lag[:, None] + np.arange(outlook.horizon))
    return pattern.added_to(ahead, block.shape[1])
