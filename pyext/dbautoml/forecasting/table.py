"""From a source's rows to a panel. A fit and a forecast from newer history read alike."""

import time
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbautoml.errors import DataError
from dbautoml.forecasting import keys
from dbautoml.forecasting.history import Integers, Mask
from dbautoml.forecasting.panel import Panel
from dbautoml.forecasting.periods import DAY, SECOND, Calendar, spell_moment
from dbautoml.manifest import NULL_TEXT, Column
from dbautoml.records import Finding
from dbautoml.scoring.columns import ReadColumn, match_columns, read_column
from dbautoml.scoring.model import Floats

Aggregate = Literal["sum", "mean", "count", "min", "max", "last"]
Gaps = Literal["zero", "missing"]
# What a time that is a number means. A "count" is shown as so many days after 1970-01-01.
TimeCode = Literal["date", "year", "yyyymm", "yyyymmdd", "seconds", "milliseconds", "count"]

_FIRST_MOMENT, _LAST_MOMENT = -62_135_596_800 * SECOND, 253_402_300_799 * SECOND
# Squares of larger values overflow.
_LARGEST_VALUE = 1e100
_PERIODS_TO_COMPARE = 30
_FEWEST_FOR_STRAYS = 12


@dataclass(frozen=True)
class Known:
    """A column whose future is known. A category is one input for each of its `levels`."""

    column: Column
    levels: tuple[str, ...]
    in_source: bool  # or else the future table holds its past too

    @property
    def width(self) -> int:
        return len(self.levels) or 1


@dataclass(frozen=True)
class Columns:
    target: Column
    time: Column
    time_code: TimeCode
    keys: tuple[str, ...]
    known: tuple[Known, ...]
    totals: bool

    @property
    def escapes_keys(self) -> bool:
        return self.totals or len(self.keys) > 1

    @property
    def of_source(self) -> list[Column]:
        named = [Column(name, "category") for name in self.keys]
        return [self.target, self.time, *named, *(k.column for k in self.known if k.in_source)]


@dataclass(frozen=True)
class Grid:
    """How rows become one value for each period."""

    calendar: Calendar
    raw: bool  # a period may have any number of rows, at any time within it
    aggregate: Aggregate
    gaps: Gaps


@dataclass(frozen=True)
class Rows:
    """Those that have a time, in order of series and time."""

    keys: list[str]
    series: Integers
    moments: Integers
    values: Floats
    known: Floats  # (inputs, rows)

    def where(self, kept: Mask) -> "Rows":
        """Without the series that are left with no row."""
        if kept.all():
            return self
        present, series = np.unique(self.series[kept], return_inverse=True)
        names = [self.keys[at] for at in present]
        return Rows(names, series, self.moments[kept], self.values[kept], self.known[:, kept])


def read_rows(table: pa.Table, columns: Columns) -> Rows:
    moments, dated = read_moments(table, columns)
    if columns.keys:
        named = [read_named(table, Column(name, "category")) for name in columns.keys]
        names, series = keys.name_series(named, columns.escapes_keys)
    else:
        names, series = [columns.target.name], np.zeros(len(table), np.int64)
    values = read_named(table, columns.target)
    if columns.target.kind == "category":  # Its rows are only counted.
        values = np.where(np.asarray(pc.equal(values, NULL_TEXT)), np.nan, 1.0)
    if (np.abs(values) > _LARGEST_VALUE).any():
        raise DataError(f'"{columns.target.name}" has a value beyond {_LARGEST_VALUE:g}')
    # Ordering by value too makes a sum the same whatever order the rows came in.
    by = pa.table({"series": series, "moment": moments, "value": values})
    order = np.asarray(pc.sort_indices(by, [(name, "ascending") for name in by.column_names]))
    known = read_known(table, columns.known, is_source=True)[:, order]
    return Rows(names, series[order], moments[order], values[order], known).where(dated[order])


def read_named(table: pa.Table, column: Column) -> ReadColumn:
    (position,) = match_columns([column], table.column_names)
    return read_column(table.column(position), column)


def read_known(table: pa.Table, known: tuple[Known, ...], is_source: bool = False) -> Floats:
    inputs = []
    for each in known:
        if is_source and not each.in_source:
            inputs += [np.full(len(table), np.nan)] * each.width
            continue
        read = read_named(table, each.column)
        inputs += [np.asarray(pc.equal(read, level)) for level in each.levels] or [read]
    return np.array(inputs, np.float64).reshape(len(inputs), len(table))


def read_moments(table: pa.Table, columns: Columns) -> tuple[Integers, Mask]:
    """Each row's moment, and whether it has one."""
    moments = _as_moments(read_named(table, columns.time), columns.time_code)
    dated = (moments >= _FIRST_MOMENT) & (moments <= _LAST_MOMENT)
    return np.where(dated, moments, 0).round().astype(np.int64), dated


def _as_moments(numbers: Floats, code: TimeCode) -> Floats:
    if code in ("date", "seconds", "milliseconds", "count"):
        return numbers * {"milliseconds": 1000, "count": DAY}.get(code, SECOND)
    padded = {"year": numbers * 10**4 + 101, "yyyymm": numbers * 100 + 1}.get(code, numbers)
    digits = np.nan_to_num(padded).clip(0, 10**8).astype(np.int64)
    months = (digits // 10**4 - 1970) * 12 + digits // 100 % 100 - 1
    moments = Calendar("month", 1).ticks(months) + (digits % 100 - 1) * DAY
    return np.where(np.isnan(numbers), np.nan, moments)


def without_strays(rows: Rows) -> tuple[Rows, list[Finding]]:
    """Leaves out a few rows that lie far from all others, such as those dated 1900 or 9999."""
    distinct = np.unique(rows.moments[~np.isnan(rows.values)])
    if len(distinct) < _FEWEST_FOR_STRAYS:
        return rows, []
    few = len(distinct) // 100 + 1
    wide = np.flatnonzero(np.diff(distinct) > distinct[-1 - few] - distinct[few])
    low = distinct[wide[wide < few].max(initial=-1) + 1]
    high = distinct[wide[wide >= few].min(initial=len(distinct) - 1)]
    stray = ((rows.moments < low) | (rows.moments > high)) & ~np.isnan(rows.values)
    if not stray.any():
        return rows, []
    message = (
        f"Rows far in time from all others, such as {spell_moment(rows.moments[stray][0])}, "
        f"were left out: {stray.sum():,}."
    )
    return rows.where(~stray), [Finding("stray_times", "warning", None, message)]


def tabulate(
    rows: Rows, grid: Grid, totals: bool, horizon: int, most: int | None = None
) -> tuple[Panel, list[Finding]]:
    """The last `most` periods of each series that has a value."""
    ticks = grid.calendar.clock(rows.moments)
    periods = grid.calendar.periods(ticks)
    whole, findings = _whole_periods(rows, ticks, periods, grid)
    rows, ticks, periods = rows.where(whole), ticks[whole], periods[whole]
    present = ~np.isnan(rows.values)
    first, last = _ends(rows.series[present], periods[present], len(rows.keys))
    if grid.gaps == "zero" or totals:
        last = np.full_like(last, last.max())
    if not (valued := first <= last).all():
        kept = valued[rows.series]
        rows, ticks, periods = rows.where(kept), ticks[kept], periods[kept]
        first, last = first[valued], last[valued]
    if most:
        first = np.maximum(first, last + 1 - most)
    panel = Panel.empty(rows.keys, first, last + 1, horizon, len(rows.known))
    _fill(panel, rows, periods, grid)
    return panel if grid.raw else replace(panel, shifts=_shifts(rows, ticks, grid)), findings


def _ends(series: Integers, periods: Integers, count: int) -> tuple[Integers, Integers]:
    first, last = np.full(count, 2**62), np.full(count, -(2**62))
    np.minimum.at(first, series, periods)
    np.maximum.at(last, series, periods)
    return first, last


def _fill(panel: Panel, rows: Rows, periods: Integers, grid: Grid) -> None:
    cells = panel.cells(rows.series, periods)
    if grid.gaps == "zero":
        panel.values[panel.is_past] = 0
        panel.values[cells[(cells >= 0) & np.isnan(rows.values)]] = np.nan
    aggregate_into(panel.values, cells, rows.values, grid.aggregate)
    for inputs, given in zip(panel.known, rows.known, strict=True):
        aggregate_into(inputs, cells, given, "mean")
    # A history that was cut to length may now begin in a gap, and takes the last value before it.
    earlier = (periods < panel.first[rows.series]) & ~np.isnan(rows.values)
    opening = np.zeros(len(panel))
    opening[rows.series[earlier]] = rows.values[earlier]
    starts = panel.values[panel.starts]
    panel.values[panel.starts] = np.where(np.isnan(starts), opening, starts)


def aggregate_into(into: Floats, cells: Integers, values: Floats, aggregate: Aggregate) -> None:
    """Leaves alone the cells that get no value."""
    kept = np.flatnonzero((cells >= 0) & ~np.isnan(values))
    kept = kept[np.argsort(cells[kept], kind="stable")]
    cells, values = cells[kept], values[kept]
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    counts = np.diff(starts, append=len(cells))
    if aggregate == "count":
        result = counts.astype(np.float64)
    elif aggregate == "last":
        result = values[starts + counts - 1]
    else:
        combine = {"min": np.minimum, "max": np.maximum}.get(aggregate, np.add)
        result = combine.reduceat(values, starts) / (counts if aggregate == "mean" else 1)
    into[cells[starts]] = result


def _shifts(rows: Rows, ticks: Integers, grid: Grid) -> Integers:
    shifts = ticks - grid.calendar.ticks(grid.calendar.periods(ticks))
    least, most = _ends(rows.series, shifts, len(rows.keys))
    return np.where(least == most, least, 0)


def _whole_periods(
    rows: Rows, ticks: Integers, periods: Integers, grid: Grid
) -> tuple[Mask, list[Finding]]:
    """Leaves out a first or last period that the rows cover only in part."""
    present = ~np.isnan(rows.values)
    if not present.any():
        raise DataError("No row has both a time and a value of the target")
    distinct, position = np.unique(periods[present], return_inverse=True)
    whole = np.ones(len(periods), np.bool_)
    findings: list[Finding] = []
    if len(distinct) < 3:
        return whole, findings
    if grid.raw and grid.aggregate in ("sum", "count"):
        earliest, latest = _ends(position, ticks[present], len(distinct))
        begins, ends = grid.calendar.ticks(distinct), grid.calendar.ticks(distinct + 1)
        late = _stands_out((earliest - begins)[::-1], grid.calendar)
        unfinished = _stands_out(ends - latest, grid.calendar)
    else:
        late, unfinished = False, _is_running(rows, periods, distinct, grid.calendar)
    if late:
        whole &= periods > distinct[0]
    if unfinished:
        whole &= periods < distinct[-1]
        label = spell_moment(grid.calendar.timestamps(distinct[-1:])[0])
        message = (
            f"The rows cover only part of the period that begins {label}, so it was left out of "
            "the history, and is the first to be forecast."
        )
        findings.append(Finding("part_period", "note", None, message))
    return whole, findings


def _stands_out(idle: Integers, calendar: Calendar) -> bool:
    """Whether the last period's stretch with no rows is longer than those before it."""
    others = idle[:-1][-_PERIODS_TO_COMPARE:]
    if len(others) > 2:
        others = idle[1:-1][-_PERIODS_TO_COMPARE:]  # the other end may be partial too
    return bool(idle[-1] > np.quantile(others, 0.9) * 1.25 + 0.02 * calendar.length)


def _is_running(rows: Rows, periods: Integers, distinct: Integers, calendar: Calendar) -> bool:
    """Rows that are totals already: whether the last is for this very period, and far too low."""
    now = calendar.periods(calendar.clock(np.array([time.time_ns() // 1000])))
    if distinct[-1] != now[0]:
        return False
    *earlier, last = (np.nansum(rows.values[periods == period]) for period in distinct[-13:])
    return bool(0 <= last < 0.8 * min(earlier))
