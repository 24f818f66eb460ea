"""Stage 1: from the request's table to a panel, saying how it was understood."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbautoml.errors import DataError
from dbautoml.forecasting import future, hierarchy
from dbautoml.forecasting.fitting.backtest import Layout
from dbautoml.forecasting.fitting.frequency import find_grid
from dbautoml.forecasting.fitting.seasons import find_seasons
from dbautoml.forecasting.model import Plan
from dbautoml.forecasting.panel import Panel
from dbautoml.forecasting.periods import YEAR, is_zone, spell_moment
from dbautoml.forecasting.request import ForecastRequest
from dbautoml.forecasting.table import (
    Columns,
    Grid,
    Known,
    Rows,
    TimeCode,
    read_rows,
    tabulate,
    without_strays,
)
from dbautoml.manifest import Column, ColumnKind
from dbautoml.records import Finding
from dbautoml.scoring.columns import parse_dates, read_column
from dbautoml.scoring.model import Floats
from dbautoml.scoring.values import LAST_SECOND
from dbautoml.training.data.columns import RawColumn, Verdict, judge

_PERIODS_KEPT = 2048
_MOST_LEVELS = 12
_LAST_YEAR = 9999
_LAST_MILLISECOND = 1000 * LAST_SECOND
_MONTH_FORMATS = ("%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y")
_AGGREGATES = {
    "sum": "summed",
    "mean": "averaged",
    "count": "counted",
    "min": "reduced to the least",
    "max": "reduced to the greatest",
    "last": "reduced to the last",
}


@dataclass(frozen=True)
class Reading:
    plan: Plan
    panel: Panel
    layout: Layout
    rows: int
    findings: tuple[Finding, ...]


def read_series(request: ForecastRequest) -> Reading:
    options, horizon = request.options, request.horizon
    columns, findings = _columns(request)
    rows = read_rows(request.table, columns)
    if np.isnan(rows.values).all():
        raise DataError(f'No row has both a time in "{request.time}" and a "{request.target}"')
    findings += _unused_rows(request, rows)
    rows, strays = without_strays(rows)
    grid = find_grid(rows, request.target, options, _zone(request))
    usual = grid.calendar.usual_seasons() if columns.time_code != "count" else ()
    most = max(_PERIODS_KEPT, 4 * max((*usual, *(options.seasons or ()), horizon)))
    panel, notes = tabulate(rows, grid, options.totals, horizon, most)
    _check_horizon(panel, grid)
    layout, seasons = Layout.of(panel), options.seasons
    if seasons is None:
        seasons = find_seasons(layout.before_the_test(panel.history(panel.filled(1))), usual)
    plan = Plan(columns, grid, horizon, seasons, options.metric, options.level, options.future)
    findings += [*strays, *notes, *_understanding(request, plan, panel)]
    if request.future is not None:
        panel = future.with_future(panel, request.future, columns, grid)
    if options.totals:
        panel = hierarchy.with_totals(panel, plan.outlook.season)
    return Reading(plan, panel, layout, int((~np.isnan(rows.values)).sum()), tuple(findings))


def _judged(table: pa.Table, name: str, kind: ColumnKind) -> Verdict:
    """The column as this kind, or with no reading."""
    raw = RawColumn(name, table[name], len(table))
    verdict = judge(raw, kind)
    is_date = pa.types.is_date(raw.array.type) or pa.types.is_timestamp(raw.array.type)
    is_native = not raw.is_text and (kind == "date") == is_date
    # Where it cannot read text as what was asked, `judge` gives no reason.
    is_read = is_native or (raw.is_text and verdict.reason)
    return verdict if is_read else replace(verdict, column=None)


def _columns(request: ForecastRequest) -> tuple[Columns, list[Finding]]:
    for name in (request.target, request.time):
        if request.table[name].null_count == len(request.table):
            raise DataError(f'"{name}" is always NULL')
    target = _judged(request.table, request.target, "number").column
    if request.options.aggregate == "count":
        target = Column(request.target, "category")
    if target is None:
        hint = 'To forecast how many rows there will be, set the option "aggregate" to "count".'
        raise DataError(f'The target "{request.target}" does not hold numbers', hint)
    as_date = _judged(request.table, request.time, "date")
    dated = as_date.column or _month_text(request.table, request.time)
    time = dated or _judged(request.table, request.time, "number").column
    if time is None:
        raise DataError(f'The time "{request.time}" holds neither dates nor numbers')
    code = "date" if dated else _time_code(time.name, read_column(request.table[time.name], time))
    known = tuple(filter(None, (_known(request, name) for name in request.known)))
    findings = [Finding("date_order", "warning", time.name, d) for d in [as_date.doubt] if d]
    options = request.options
    return Columns(target, time, code, options.series, known, options.totals), findings


def _month_text(table: pa.Table, name: str) -> Column | None:
    raw = RawColumn(name, table[name], len(table))
    formats = _MONTH_FORMATS if raw.is_text and len(raw.words) else ()
    readable = (each for each in formats if not np.isnan(parse_dates(raw.words, each)).any())
    return next((Column(name, "date", date_format=each) for each in readable), None)


def _time_code(name: str, numbers: Floats) -> TimeCode:
    numbers = np.unique(numbers[~np.isnan(numbers)])
    low, high = numbers.min(initial=np.inf), numbers.max(initial=-np.inf)

    def within(part: Floats, most: int) -> bool:
        return bool(((part >= 1) & (part <= most)).all())

    if (numbers == numbers.round()).all():
        if low >= 1600 and high <= 2200:
            return "year"
        if low >= 160_000 and high <= 220_012 and within(numbers % 100, 12):
            return "yyyymm"
        is_date = within(numbers // 100 % 100, 12) and within(numbers % 100, 31)
        if low >= 16_000_000 and high <= 22_001_231 and is_date:
            return "yyyymmdd"
    if _LAST_MILLISECOND < low < np.inf:
        hint = "Make it a timestamp in a view."
        raise DataError(f'The time "{name}" is too large for seconds or milliseconds', hint)
    return "milliseconds" if high >= 1e11 else "seconds" if high >= 1e6 else "count"


def _known(request: ForecastRequest, name: str) -> Known | None:
    in_source = name in request.table.column_names
    table: pa.Table = request.table if in_source else request.future
    if column := _judged(table, name, "number").column:
        return Known(column, (), in_source)
    column = Column(name, "category")
    counts = pc.value_counts(read_column(table[name], column)).to_pylist()
    ranked = sorted(counts, key=lambda each: (-each["counts"], each["values"]))
    # The commonest level is what the others are compared with.
    levels = tuple(each["values"] for each in ranked[1 : _MOST_LEVELS + 1])
    return Known(column, levels, in_source) if levels else None


def _zone(request: ForecastRequest) -> str | None:
    """Only times that say where they are can be moved to another clock."""
    times = request.table[request.time]
    if not pa.types.is_timestamp(times.type) or times.type.tz is None:
        is_plain = not pa.types.is_string(times.type) and pa.types.is_temporal(times.type)
        return None if is_plain else request.options.timezone
    own = request.session_zone if is_zone(request.session_zone) else "UTC"
    return request.options.timezone or own


def _check_horizon(panel: Panel, grid: Grid) -> None:
    end = int(grid.calendar.ticks(panel.origins.max(keepdims=True))[0])
    if 1970 + (end + panel.horizon * grid.calendar.length * 1.5) / YEAR > _LAST_YEAR:
        raise DataError(f"The horizon reaches past the year {_LAST_YEAR}")


def _unused_rows(request: ForecastRequest, rows: Rows) -> Iterator[Finding]:
    if undated := len(request.table) - len(rows.values):
        message = f'Rows with no time in "{request.time}" were left out: {undated:,}.'
        yield Finding("missing_time", "note", request.time, message)


def _understanding(request: ForecastRequest, plan: Plan, panel: Panel) -> Iterator[Finding]:
    grid, time = plan.grid, request.time
    if grid.raw:
        message = (
            f"Rows were {_AGGREGATES[grid.aggregate]} by {grid.calendar}. The options "
            '"frequency" and "aggregate" change that'
        )
        hint = "" if plan.columns.keys else ', and "series" names columns that tell series apart'
        yield Finding("aggregated", "note", time, f"{message}{hint}.")
    if grid.gaps == "zero":
        message = 'A period with no row counts as zero. {"gaps": "missing"} makes it unknown.'
        yield Finding("zero_gaps", "note", request.target, message)
    if missing := int((np.isnan(panel.values) & panel.is_past).sum()):
        message = f"Periods with no value were filled from earlier ones: {missing:,}."
        hint = ' {"gaps": "zero"} counts a period with no row as zero.' * (grid.gaps == "missing")
        yield Finding("missing_periods", "note", request.target, message + hint)
    if plan.columns.time_code == "count":
        message = f'"{time}" counts periods, so ts shows period n as n days after 1970-01-01.'
        yield Finding("counted_time", "note", time, message)
    if grid.calendar.zone not in (None, "UTC", "Etc/UTC"):
        message = f"Periods and ts follow the clock in {grid.calendar.zone}."
        yield Finding("time_zone", "note", time, message)
    if short := int((panel.lengths < 3).sum()):
        message = f"Series with fewer than 3 periods keep their last value: {short:,}."
        yield Finding("short_series", "note", None, message)
    if early := int((panel.origins < panel.origins.max()).sum()):
        last = spell_moment(grid.calendar.timestamps(panel.origins.max(keepdims=True) - 1)[0])
        message = f"Series that end before {last} are forecast from their own ends: {early:,}."
        yield Finding("early_ends", "note", None, message)
