"""Complex exponential smoothing (Svetunkov, Kourentzes and Ord) of the adjusted series."""

import numpy as np

from dbautoml.forecasting.history import Outlook, first_values, row_means, started_rows
from dbautoml.forecasting.seasonality import adjust
from dbautoml.scoring.model import Floats

REAL, IMAGINARY = range(2)
PARAMETERS = 2


def forecast(block: Floats, parameters: Floats, outlook: Outlook) -> Floats:
    adjusted, pattern = adjust(block, outlook.season)
    real, imaginary = parameters[:, REAL], parameters[:, IMAGINARY]
    level = row_means(first_values(adjusted, 10))
    potential = level / np.maximum(real, 0.5)

    def step(rows: int, error: Floats | float) -> None:
        a, b, old = real[:rows], imaginary[:rows], level[:rows].copy()
        level[:rows] += (b - 1) * potential[:rows] + (a - b) * error
        potential[:rows] = old + (1 - a) * potential[:rows] + (a + b) * error

    for column, rows in enumerate(started_rows(block)):
        step(rows, adjusted[:rows, column] - level[:rows])
    ahead = np.empty((len(block), outlook.horizon))
    for column in range(outlook.horizon):
        ahead[:, column] = level
        step(len(block), 0.0)
    return pattern.added_to(ahead, block.shape[1])
