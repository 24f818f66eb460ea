"""Series on the calendar's grid, end to end in one array."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dbautoml.errors import LimitExceeded
from dbautoml.forecasting.history import History, Integers
from dbautoml.scoring.model import Floats

MAX_CELLS = 30_000_000


@dataclass(frozen=True, eq=False)
class Panel:
    """Each series has a cell for every period of its history, and then for the horizon."""

    keys: Sequence[str]
    first: Integers  # period
    lengths: Integers
    # How long after its period's timestamp a series has its own, as for weeks that end on Friday.
    shifts: Integers
    horizon: int
    values: Floats  # NaN where missing, and over the horizon
    known: Floats  # (inputs, cells): what is known in advance; NaN where it was not given

    @classmethod
    def empty(
        cls, keys: Sequence[str], first: Integers, stop: Integers, horizon: int, inputs: int
    ) -> "Panel":
        cells = int((stop - first).sum()) + len(keys) * horizon
        if cells * (1 + inputs / 4) > MAX_CELLS:
            raise LimitExceeded(
                f"The {len(keys):,} series and their forecasts span {cells:,} periods, and a "
                f"model holds at most {int(MAX_CELLS / (1 + inputs / 4)):,}",
                'Choose a longer period with the option "frequency", or fit fewer series.',
            )
        values, known = np.full(cells, np.nan), np.full((inputs, cells), np.nan)
        return cls(keys, first, stop - first, np.zeros_like(first), horizon, values, known)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def origins(self) -> Integers:
        return self.first + self.lengths

    @cached_property
    def starts(self) -> Integers:
        sizes = self.lengths + self.horizon
        return np.cumsum(sizes) - sizes

    @cached_property
    def cell_series(self) -> Integers:
        return np.repeat(np.arange(len(self)), self.lengths + self.horizon)

    @cached_property
    def cell_periods(self) -> Integers:
        return np.arange(len(self.values)) + (self.first - self.starts)[self.cell_series]

    @property
    def is_past(self) -> np.ndarray[tuple[int, ...], np.dtype[np.bool_]]:
        return self.cell_periods < self.origins[self.cell_series]

    def cells(self, series: Integers, periods: Integers) -> Integers:
        """Where these lie; -1 for the series -1, and outside a series' history and horizon."""
        age = periods - self.first[series]
        inside = (series >= 0) & (age >= 0) & (age < self.lengths[series] + self.horizon)
        return np.where(inside, self.starts[series] + age, -1)

    def positions(self, keys: Sequence[str]) -> Integers:
        """-1 for a key that is not here."""
        own = {key: position for position, key in enumerate(self.keys)}
        return np.array([own.get(key, -1) for key in keys], np.int64)

    def history(self, values: Floats) -> History:
        series = np.arange(len(self))
        return History(values, self.starts, self.starts + self.lengths, series, self.origins)

    def over(self, older: "Panel") -> "Panel":
        """These series, with the older panel's cells where they begin later or lack a value."""
        there = older.positions(self.keys)
        first = np.where(there >= 0, older.first[there], self.first)
        merged = Panel.empty(self.keys, first, self.origins, self.horizon, len(self.known))
        for panel, series in ((older, there), (self, np.arange(len(self)))):
            cells = panel.cells(series[merged.cell_series], merged.cell_periods)
            for ours, theirs in zip(merged._rows(), panel._rows(), strict=True):
                np.copyto(ours, theirs[cells], where=(cells >= 0) & ~np.isnan(theirs[cells]))
        return replace(merged, shifts=self.shifts)

    def _rows(self) -> list[Floats]:
        return [self.values, *self.known]

    def filled(self, season: int) -> Floats:
        """The values with no gaps. Each is filled from earlier values alone, so none leaks."""
        values = self.carried(self.values)
        gaps = np.flatnonzero(np.isnan(self.values) & self.is_past)
        if season == 1 or not len(gaps):
            return values
        # The last value, moved as the series moved between the same two phases a cycle before.
        last = self._last_present(self.values)[gaps]
        back = -(-(gaps - last) // season) * season
        reaches = last - back >= self.starts[self.cell_series[gaps]]
        gaps, last, back = gaps[reaches], last[reaches], back[reaches]
        moved = values[last] + values[gaps - back] - values[last - back]
        values[gaps] = np.maximum(moved, np.minimum(values[last], values[gaps - back]).clip(max=0))
        return values

    def carried(self, values: Floats) -> Floats:
        """Each NaN as the last value before it in its series, where there is one."""
        return np.asarray(values[self._last_present(values)])

    def _last_present(self, values: Floats) -> Integers:
        marks = np.where(np.isnan(values), 0, np.arange(len(values)))
        marks[self.starts] = self.starts
        return np.maximum.accumulate(marks)
