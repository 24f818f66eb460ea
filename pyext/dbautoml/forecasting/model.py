"""A fitted forecast model, and its forecasts from the stored history or from a newer one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dbautoml.errors import DataError
from dbautoml.forecasting import hierarchy
from dbautoml.forecasting.drivers import Driver
from dbautoml.forecasting.forecaster import Forecaster, Member, floors
from dbautoml.forecasting.future import with_future
from dbautoml.forecasting.history import Integers, Outlook
from dbautoml.forecasting.intervals import Intervals
from dbautoml.forecasting.panel import Panel
from dbautoml.forecasting.periods import spell_moment
from dbautoml.forecasting.table import Columns, Grid, read_rows, tabulate, without_strays
from dbautoml.scoring.model import Floats


@dataclass(frozen=True)
class Plan:
    """What is forecast, and how the source is read for it."""

    columns: Columns
    grid: Grid
    horizon: int
    seasons: tuple[int, ...]
    metric: str
    level: float
    # The table of known columns, if the fit had one and it was not temporary.
    future: str | None

    @property
    def outlook(self) -> Outlook:
        return Outlook(self.horizon, self.seasons, self.grid.calendar.phases)


@dataclass(frozen=True, eq=False)
class Forecasts:
    """A row for each series, and a column for each step."""

    keys: Sequence[str]
    timestamps: Integers
    values: Floats
    spreads: Floats
    floors: Floats

    @classmethod
    def of(cls, values: Floats, by: Forecaster, plan: Plan, intervals: Intervals) -> "Forecasts":
        panel, rows = by.panel, by.history
        periods = panel.origins[:, None] + np.arange(plan.horizon)
        timestamps = plan.grid.calendar.timestamps(periods, panel.shifts[:, None])
        return cls(panel.keys, timestamps, values, intervals.spreads(rows), floors(rows))


@dataclass(frozen=True, eq=False)
class Model:
    plan: Plan
    panel: Panel
    members: tuple[Member, ...]
    drivers: tuple[Driver, ...]
    intervals: Intervals
    forecasts: Forecasts

    def updated(
        self, newer: Panel | None, future: pa.Table | None, poll: Callable[[], None]
    ) -> "Model":
        """The same methods and parameters, on newer history or other known values."""
        if newer is None and future is None:
            return self
        panel = self.panel if newer is None else self._continued(newer)
        if self.plan.columns.known:
            panel = with_future(panel, future, self.plan.columns, self.plan.grid)
        positions = self.panel.positions(panel.keys)
        members = tuple(member.reordered(positions) for member in self.members)
        drivers = tuple(driver.reordered(positions) for driver in self.drivers)
        intervals = self.intervals.reordered(positions)
        forecaster = Forecaster(panel, self.plan.outlook, self.plan.columns.totals, drivers)
        values = forecaster.by_blend(members, forecaster.history, poll)
        forecasts = Forecasts.of(values, forecaster, self.plan, intervals)
        return Model(self.plan, panel, members, drivers, intervals, forecasts)

    def tabulated(self, source: pa.Table) -> Panel:
        """Newer history, read as that of the fit was."""
        columns, grid = self.plan.columns, self.plan.grid
        rows, _ = without_strays(read_rows(source, columns))
        newer, _ = tabulate(rows, grid, columns.totals, self.plan.horizon)
        self._refuse_older(newer)
        return newer

    def with_totals(self, panel: Panel) -> Panel:
        if not self.plan.columns.totals:
            return panel
        return hierarchy.with_totals(panel, self.plan.outlook.season)

    def _continued(self, newer: Panel) -> Panel:
        panel = newer.over(self.panel)
        if self.plan.grid.gaps == "zero":
            panel = replace(panel, values=_zeros_between(panel, newer, self.panel))
        return self.with_totals(panel)

    def _refuse_older(self, newer: Panel) -> None:
        """The parameters have seen the later rows, so such a forecast would flatter the model."""
        there = self.panel.positions(newer.keys)
        behind = np.flatnonzero((there >= 0) & (newer.origins < self.panel.origins[there]))
        if not len(behind):
            return
        at = behind[0]
        ends = np.array([newer.origins[at], self.panel.origins[there[at]]]) - 1
        given, fitted = map(spell_moment, self.plan.grid.calendar.timestamps(ends))
        whose = f' of "{newer.keys[at]}"' if self.plan.columns.keys else ""
        raise DataError(
            f"The history{whose} ends with {given}, and the model was fitted up to {fitted}",
            "A model cannot unlearn later rows. Fit one on the shorter history.",
        )


def _zeros_between(panel: Panel, newer: Panel, older: Panel) -> Floats:
    """Where the newer rows cover a period and a stored series has none, it had a zero."""
    series, periods = panel.cell_series, panel.cell_periods
    ends = np.maximum(older.origins[older.positions(panel.keys)], newer.first.min())
    return np.where((periods >= ends[series]) & (periods < newer.first[series]), 0, panel.values)
