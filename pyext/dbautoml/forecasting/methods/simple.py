"""Methods with nothing to estimate."""

import numpy as np

from dbautoml.forecasting.history import Outlook, lengths_of, row_means, started_rows
from dbautoml.scoring.model import Floats

_SMOOTHING = 0.1


def _flat(levels: Floats, outlook: Outlook) -> Floats:
    return np.repeat(levels[:, None], outlook.horizon, axis=1)


def naive(block: Floats, outlook: Outlook) -> Floats:
    return _flat(block[:, -1], outlook)


def zero(block: Floats, outlook: Outlook) -> Floats:
    """For a row that is mostly zeros. Any other keeps its last value."""
    is_sparse = 2 * (block == 0).sum(axis=1) > lengths_of(block)
    return _flat(np.where(is_sparse, 0, block[:, -1]), outlook)


def mean(block: Floats, outlook: Outlook) -> Floats:
    return _flat(row_means(block), outlook)


def seasonal_naive(block: Floats, outlook: Outlook) -> Floats:
    """A row with less than a season keeps its last value."""
    season = np.where(lengths_of(block) < outlook.season, 1, outlook.season)[:, None]
    return np.take_along_axis(block, np.arange(outlook.horizon) % season - season, axis=1)


def drift(block: Floats, outlook: Outlook) -> Floats:
    """The last season, moved on by the mean change from one season to the next."""
    season = outlook.season
    change = row_means(block[:, season:] - block[:, :-season])
    cycles = np.arange(outlook.horizon) // season + 1
    return seasonal_naive(block, outlook) + change[:, None] * cycles


def croston(block: Floats, outlook: Outlook) -> Floats:
    """The smoothed size of a demand over the smoothed wait for one, less Syntetos' bias."""
    size, wait = _smoothed_demands(block, block), _smoothed_demands(_waits(block), block)
    return _flat((1 - _SMOOTHING / 2) * size / np.maximum(wait, 1), outlook)


def tsb(block: Floats, outlook: Outlook) -> Floats:
    """Teunter, Syntetos and Babai: the chance of a demand fades while none comes."""
    occurs = np.where(np.isnan(block), np.nan, block != 0)
    chance = _smoothed_demands(occurs, block * 0 + 1)
    return _flat(chance * _smoothed_demands(block, block), outlook)


def _waits(block: Floats) -> Floats:
    """In each column, the periods since the demand before it."""
    columns = np.arange(block.shape[1])
    latest = np.maximum.accumulate(np.where(block != 0, columns, -1), axis=1)
    return np.asarray(columns - np.pad(latest, [(0, 0), (1, 0)], constant_values=-1)[:, :-1])


def _smoothed_demands(values: Floats, demand: Floats) -> Floats:
    """Smooths the values at which there was a demand."""
    level, rate = np.zeros(len(values)), np.ones(len(values))
    for column, rows in enumerate(started_rows(demand)):
        at = np.flatnonzero(demand[:rows, column])
        level[at] += rate[at] * (values[at, column] - level[at])
        rate[at] = _SMOOTHING
    return level
