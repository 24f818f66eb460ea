"""Effects from outside a series: known columns, the time of year, and a series that leads it.

An effect is taken out of the history before a method sees it, and put back on the forecast. So
every method gains from it.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from dbautoml.forecasting.history import History, Integers, Outlook
from dbautoml.forecasting.panel import Panel
from dbautoml.scoring.model import Floats

Kind = Literal["known", "yearly", "leader"]

HARMONICS = 6
# No effect multiplies by more than e to this power.
_STRONGEST = 5


@dataclass(frozen=True, eq=False)
class Driver:
    """A linear effect of its inputs on each series. A series with slopes of 0 has none."""

    kind: Kind
    # Known: which of the panel's inputs. Leader: (series, 2) of its position, or -1, and its lag.
    sources: Integers
    centres: Floats  # (series, inputs)
    slopes: Floats  # (series, inputs)
    multiplies: Integers  # 1 where the effect is on the logarithm

    def inputs(self, panel: Panel, values: Floats, outlook: Outlook) -> Floats:
        """(inputs, cells), with NaN where one is not known."""
        if self.kind == "known":
            return np.array([panel.carried(panel.known[at]) for at in self.sources])
        if self.kind == "yearly":
            periods, where = np.unique(panel.cell_periods, return_inverse=True)
            angles = 2 * np.pi * np.outer(np.arange(HARMONICS) + 1, outlook.phases(periods)[:, -1])
            return np.vstack([np.sin(angles), np.cos(angles)])[:, where]
        leaders, lags = self.sources[panel.cell_series].T
        cells = panel.cells(leaders, panel.cell_periods - lags)
        return np.where(cells >= 0, values[cells], np.nan)[None]

    def effect(self, panel: Panel, values: Floats, outlook: Outlook) -> "Effect":
        series, total = panel.cell_series, np.zeros(len(values))
        for at, inputs in enumerate(self.inputs(panel, values, outlook)):
            total += np.nan_to_num(inputs - self.centres[series, at]) * self.slopes[series, at]
        multiplies = self.multiplies[series] > 0
        factors = np.where(multiplies, np.exp(total.clip(-_STRONGEST, _STRONGEST)), 1)
        reach = self.sources[:, 1] if self.kind == "leader" else np.full(len(panel), panel.horizon)
        return Effect(factors, np.where(multiplies, 0, total), np.maximum(reach, 1))

    def reordered(self, positions: Integers) -> "Driver":
        """For a panel whose series were at these positions, or are new (-1)."""
        sources = self.sources
        if self.kind == "leader":
            now = np.full(len(sources) + 1, -1)
            now[positions[positions >= 0]] = np.flatnonzero(positions >= 0)
            sources = np.column_stack([now[sources[positions, 0]], sources[positions, 1]])
        slopes = self.slopes[positions] * (positions >= 0)[:, None]
        return replace(
            self,
            sources=sources,
            centres=self.centres[positions],
            slopes=slopes,
            multiplies=self.multiplies[positions],
        )


@dataclass(frozen=True, eq=False)
class Effect:
    factors: Floats  # for each cell
    terms: Floats
    reach: Integers  # for each series, how many steps past an origin the effect is known

    def removed_from(self, values: Floats) -> Floats:
        return (values - self.terms) / self.factors

    def added_to(self, forecasts: Floats, rows: History) -> Floats:
        steps = np.minimum(np.arange(forecasts.shape[1]), self.reach[rows.series, None] - 1)
        cells = rows.stop[:, None] + steps
        return forecasts * self.factors[cells] + self.terms[cells]
