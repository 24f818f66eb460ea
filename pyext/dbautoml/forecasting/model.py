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
        """The same methods and parameters, on newer history or other known values.

        The stored history fills in what the newer lacks, and so can be worked out from the result.
        """
        if newer is None and future is None:
            return self
        return self._forecast(self.panel if newer is None else self.continued(newer), future, poll)

    def confined_to(
        self, newer: Panel, future: pa.Table | None, poll: Callable[[], None]
    ) -> "Model":
        """As `updated`, with no value of the stored history."""
        return self._forecast(self._alone(newer), future, poll)

    def _forecast(self, panel: Panel, future: pa.Table | None, poll: Callable[[], None]) -> "Model":
        by, members = self.moved_to(panel, future)
        intervals = self.intervals.reordered(self.panel.positions(panel.keys))
        forecasts = Forecasts.of(by.by_blend(members, by.history, poll), by, self.plan, intervals)
        return Model(self.plan, by.panel, members, tuple(by.drivers), intervals, forecasts)

    def moved_to(
        self, panel: Panel, future: pa.Table | None
    ) -> tuple[Forecaster, tuple[Member, ...]]:
        """Its effects and its members, for these series."""
        if self.plan.columns.known:
            planned = with_future(panel, future, self.plan.columns, self.plan.grid).known
            if panel is self.panel:  # A what-if leaves the past alone.
                planned = np.where(panel.is_past, panel.known, planned)
            panel = replace(panel, known=planned)
        positions = self.panel.positions(panel.keys)
        restarted = panel.first != self.panel.first[positions]
        members = tuple(member.reordered(positions).restarted(restarted) for member in self.members)
        drivers = tuple(driver.reordered(positions) for driver in self.drivers)
        return Forecaster(panel, self.plan.outlook, self.plan.columns.totals, drivers), members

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

    def continued(self, newer: Panel) -> Panel:
        panel = newer.over(self.panel)
        if self.plan.grid.gaps == "zero":
            panel = replace(panel, values=_zeros_between(panel, newer, self.panel))
        return self.with_totals(panel)

    def _alone(self, newer: Panel) -> Panel:
        """From no earlier than the stored series, with the known values of the stored horizon."""
        stored, there = self.panel, self.panel.positions(newer.keys)
        first = np.where(there >= 0, np.maximum(newer.first, stored.first[there]), newer.first)
        frame = Panel.empty(newer.keys, first, newer.origins, newer.horizon, len(newer.known))
        openings = newer.cells(np.arange(len(newer)), first)
        frame.values[frame.starts] = newer.carried(newer.values)[openings]
        cells = stored.cells(there[frame.cell_series], frame.cell_periods)
        ahead = (cells >= 0) & ~stored.is_past[cells]
        frame.known[:, ahead] = stored.known[:, cells[ahead]]
        return self.with_totals(newer.over(frame))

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
