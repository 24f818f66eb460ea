"""Totals over the leading keys, and forecasts that add up to them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dbautoml.forecasting.history import History, Integers
from dbautoml.forecasting.keys import total_above
from dbautoml.forecasting.panel import Panel
from dbautoml.scoring.model import Floats


def parents_of(keys: Sequence[str]) -> Integers:
    """The position of the total above each series; -1 for the grand total."""
    positions: dict[str | None, int] = {key: at for at, key in enumerate(keys)}
    return np.array([positions.get(total_above(key), -1) for key in keys], np.int64)


def with_totals(panel: Panel, season: int) -> Panel:
    """The series, which must end together, and then their totals."""
    keys, level = list(panel.keys), list(panel.keys)
    while level := sorted({total for key in level if (total := total_above(key))}):
        keys += level
    parents, spare = parents_of(keys), len(keys) - len(panel)
    first = np.r_[panel.first, np.full(spare, panel.origins[0])]
    for level_rows in _levels(parents):
        np.minimum.at(first, parents[level_rows], first[level_rows])
    stop = np.full(len(keys), panel.origins[0])
    whole = Panel.empty(keys, first, stop, panel.horizon, len(panel.known))
    own = len(panel.values)
    whole.values[:own], whole.known[:, :own] = panel.values, panel.known
    past = panel.is_past
    series, periods = panel.cell_series[past], panel.cell_periods[past]
    values = panel.filled(season)[past]
    while (series := parents[series])[0] >= 0:
        cells = whole.cells(series, periods)
        whole.values[cells] = np.bincount(cells, values)[cells]
    return replace(whole, shifts=np.full(len(keys), np.median(panel.shifts), np.int64))


def reconcile(
    forecasts: Floats, rows: History, parents: Integers, scales: Floats, floors: Floats
) -> Floats:
    """The nearest forecasts that add up, where a series gives way by the square of its scale.

    This is weighted least squares, which on a tree takes one pass up and one down.
    """
    above = _parent_rows(rows, parents)
    levels = list(_levels(above))
    best, variance = forecasts.copy(), np.maximum(scales, 1e-6 * scales.max() + 1e-100) ** 2
    sums, summed_variance = np.zeros_like(best), np.zeros_like(variance)
    for level in levels:
        np.add.at(sums, above[level], best[level])
        np.add.at(summed_variance, above[level], variance[level])
        totals = np.unique(above[level])
        trust = summed_variance[totals] / (summed_variance[totals] + variance[totals])
        best[totals] = sums[totals] + trust[:, None] * (best[totals] - sums[totals])
        variance[totals] *= trust
    for level in reversed(levels):
        share = variance[level] / summed_variance[above[level]]
        best[level] += share[:, None] * (best - sums)[above[level]]
    best = np.maximum(best, floors[:, None])
    for level in levels:
        best[above[level]] = 0
        np.add.at(best, above[level], best[level])
    return best


def _parent_rows(rows: History, parents: Integers) -> Integers:
    """The row that forecasts each row's total from the same origin."""
    origins = np.unique(rows.origin, return_inverse=True)[1]
    table = np.full((origins.max() + 1, len(parents) + 1), -1)
    table[origins, rows.series] = np.arange(len(rows))
    return table[origins, parents[rows.series]]


def _levels(parents: Integers) -> Iterator[Integers]:
    """The positions at each depth, deepest first, without the roots."""
    depths, above = np.zeros(len(parents), np.int64), parents
    while (above >= 0).any():
        depths += above >= 0
        above = np.where(above >= 0, parents[above], -1)
    return (np.flatnonzero(depths == depth) for depth in range(depths.max(), 0, -1))
