"""Works out the period from the times, and what several rows or none in a period mean."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from zoneinfo import available_timezones

import numpy as np

from dbautoml.errors import DataError
from dbautoml.forecasting.history import Integers, Mask
from dbautoml.forecasting.options import ForecastOptions
from dbautoml.forecasting.periods import (
    DAY,
    FIRST_MONDAY,
    HOUR,
    MINUTE,
    SECOND,
    WEEK,
    Calendar,
    is_zone,
    months_of,
    wall_clock,
)
from dbautoml.forecasting.table import Aggregate, Gaps, Grid, Rows
from dbautoml.scoring.model import Floats

_ROUND_STEPS = np.array(
    [count * 1000 for count in (1, 10, 20, 50, 100, 200, 250, 500)]
    + [count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 3, 5, 10, 15, 20, 30)]
    + [count * HOUR for count in (1, 2, 3, 4, 6, 8, 12)]
    + [count * DAY for count in (1, 2, 7, 14, 28)]
)
_EVENT_PERIODS = ("day", "week", "month", "quarter", "year")
_BRIEF_EVENT_PERIODS = ("hour", "minute", "second")
_FEWEST_EVENT_PERIODS = 14
# A series with more of its periods holding several rows is one of events.
_FEW_REPEATS = 0.05
_COMMON_ZONES = (
    "UTC", "Europe/London", "Europe/Berlin", "Europe/Athens", "America/New_York",
    "America/Chicago", "America/Denver", "America/Los_Angeles", "Australia/Sydney",
)  # fmt: skip
_AMOUNT_NAME = re.compile(
    "amount|count|cost|demand|order|qty|quantit|revenue|sale|sold|spend|total|unit|visit|volume"
)
_LEVEL_NAME = re.compile(
    r"(^|[\W_])(balance|humidity|level|percent|pressure|rate|ratio|temp|temperature)($|[\W_])"
)


@dataclass(frozen=True)
class _Times:
    """The times of the rows that have a value, in order of series and time."""

    series: Integers
    ticks: Integers

    @cached_property
    def follows(self) -> Mask:
        return np.asarray(np.diff(self.series) == 0)

    @cached_property
    def gaps(self) -> Integers:
        """Between the distinct times of a series."""
        gaps = np.diff(self.ticks)
        return gaps[self.follows & (gaps > 0)]

    def steps(self, calendar: Calendar) -> Integers:
        return np.diff(calendar.periods(self.ticks))[self.follows]


def find_grid(rows: Rows, target: str, options: ForecastOptions, zone: str | None) -> Grid:
    """`zone` is the one to assume where the times have one, and otherwise None."""
    present = ~np.isnan(rows.values)
    series, moments, values = rows.series[present], rows.moments[present], rows.values[present]
    if zone is not None and options.timezone is None:
        zone = _zone_of_midnights(moments, zone)
    regular = _regular_calendar(_Times(series, wall_clock(moments, zone)))
    asked = options.frequency
    if regular and (asked is None or (asked.unit, asked.step) == (regular.unit, regular.step)):
        chosen = asked if asked and asked.step == DAY else regular
    else:
        chosen = asked or _event_calendar(wall_clock(moments, zone))
    calendar = replace(chosen, zone=zone)
    times = _Times(series, calendar.clock(moments))
    if chosen is regular and not calendar.lead and calendar.unit != "month":
        calendar = _aligned(calendar, times)
    steps = times.steps(calendar)
    is_own_period = regular is not None and regular.step == calendar.step
    raw = not is_own_period or _share(steps == 0) > _FEW_REPEATS
    aggregate = options.aggregate or _aggregate(raw, target, regular is None, times, values)
    gaps = options.gaps or _gaps(raw, aggregate, steps, times, values)
    return Grid(calendar, raw, aggregate, gaps)


def _share(which: Mask) -> float:
    return float(which.mean()) if len(which) else 0.0


def _mode(numbers: Integers) -> int:
    distinct, counts = np.unique(numbers, return_counts=True)
    return int(distinct[counts.argmax()])


def _zone_of_midnights(moments: Integers, assumed: str) -> str:
    """Days that begin at 23:00 in winter and 22:00 in summer belong to another zone."""
    distinct = np.unique(moments)
    if len(np.unique(distinct % DAY)) > 2 or _share(np.diff(distinct) < 22 * HOUR):
        return assumed
    sample = distinct[:: len(distinct) // 200 + 1]
    if len(np.unique(wall_clock(sample, assumed) % DAY)) == 1:
        return assumed
    zones = filter(is_zone, (*_COMMON_ZONES, *sorted(available_timezones())))
    return next((zone for zone in zones if not (wall_clock(sample, zone) % DAY).any()), assumed)


def _regular_calendar(times: _Times) -> Calendar | None:
    """The grid that the times keep to, if they keep to one."""
    gaps = times.gaps
    if not len(gaps):
        return None
    if calendar := _monthly(times):
        return calendar
    step = _mode(gaps)
    is_usual = step in _ROUND_STEPS and _share(gaps % step == 0) >= 0.95
    repeats = _share(np.diff(times.ticks)[times.follows] == 0)
    if _share(gaps == step) >= (0.4 if is_usual else 0.7):
        # Times that are only rounded to the second or the minute are events all the same.
        if step <= MINUTE and repeats > _FEW_REPEATS and _share(gaps == step) < 0.999:
            return None
        if _share(gaps % step == 0) >= 0.95:
            return _with_slots(Calendar("microsecond", step, FIRST_MONDAY), times)
    return _wobbling(times)


def _monthly(times: _Times) -> Calendar | None:
    gaps, months = times.gaps, months_of(times.ticks)
    if _share(gaps < 25 * DAY) > 0.02 or _share(gaps % (4 * WEEK) == 0) > 0.9:
        return None
    apart = np.diff(months)[times.follows & (np.diff(times.ticks) > 0)]
    step = max(_mode(apart), 1)
    if _share(apart % step == 0) < 0.95 or _share(apart == 0) > 0.02:
        return None
    days = times.ticks // DAY * DAY
    first = Calendar("month", step, offset=_mode(months % step))
    usual = _mode((days - Calendar("month", 1).ticks(months)) // DAY) + 1
    rules = ((1, 0), (31, 0), (usual, 0), (31, -1), (1, 1), (usual, 1), (usual, -1))
    calendars = (replace(first, day=day, roll=roll) for day, roll in rules)
    return max(calendars, key=lambda each: _share(each.ticks(each.periods(days)) == days))


def _wobbling(times: _Times) -> Calendar | None:
    """Readings at nearly even times, or weekly ones that a holiday moves."""
    typical = float(np.median(times.gaps))
    step = int(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / typical)).argmin()])
    if len(times.gaps) < 8 or _share(np.abs(times.gaps / step - 1) < 0.2) < 0.65:
        return None
    if step == DAY:
        return _with_slots(Calendar("microsecond", DAY, FIRST_MONDAY), times)
    phase = np.angle(np.exp(2j * np.pi * (times.ticks % step) / step).mean()) / (2 * np.pi)
    grain = DAY if step > DAY else max(step // 4, 1)
    return Calendar("microsecond", step, round(phase * step / grain) * grain, lead=step // 2)


def _with_slots(calendar: Calendar, times: _Times) -> Calendar:
    """Leaves out the parts of the week that never have a row, such as weekends and nights."""
    if calendar.step > DAY or calendar.step < 5 * MINUTE or DAY % calendar.step:
        return calendar
    weeks, slots = np.divmod(np.unique(calendar.periods(times.ticks)), WEEK // calendar.step)
    used, count = np.unique(slots), len(np.unique(weeks))
    is_habit = count >= 3 and len(slots) >= 0.75 * len(used) * (count - 1)
    is_partial = 1 < len(used) < WEEK // calendar.step
    return replace(calendar, slots=tuple(used.tolist())) if is_habit and is_partial else calendar


def _aligned(calendar: Calendar, times: _Times) -> Calendar:
    """A period longer than a day begins on the day that most rows are dated."""
    if calendar.step <= DAY and DAY % calendar.step == 0:
        return calendar
    offset = _mode(times.ticks % calendar.step)
    return replace(calendar, offset=offset // DAY * DAY if calendar.step % DAY == 0 else offset)


def _event_calendar(ticks: Integers) -> Calendar:
    """Days, unless most of them have no row, or the rows span too few."""
    if ticks.min() == ticks.max():
        raise DataError(
            "Every row has the same time, so there is no history to continue",
            'Check the time column, or name the period with the option "frequency".',
        )
    distinct = np.unique(ticks)
    distinct = distinct[len(distinct) // 100 : len(distinct) - len(distinct) // 100]

    def spans(names: tuple[str, ...]) -> Iterator[tuple[Calendar, int, float]]:
        for calendar in map(Calendar.parse, names):
            periods = np.unique(calendar.periods(distinct))
            count = int(periods[-1] - periods[0] + 1)
            yield calendar, count, len(periods) / count

    if np.ptp(distinct) < _FEWEST_EVENT_PERIODS * DAY and (distinct % DAY).any():
        enough = (
            c for c, count, _ in spans(_BRIEF_EVENT_PERIODS) if count >= _FEWEST_EVENT_PERIODS
        )
        return next(enough, Calendar.parse("second"))
    dense = (calendar for calendar, _, filled in spans(_EVENT_PERIODS) if filled >= 0.5)
    return next(dense, Calendar.parse("year"))


def _is_smooth(times: _Times, values: Floats, least: float) -> bool:
    """Whether each row is much like the one before it, as readings of one thing are."""
    means = np.bincount(times.series, values) / np.maximum(np.bincount(times.series), 1)
    spread = np.mean((values - means[times.series]) ** 2)
    changes = np.diff(values)[times.follows]
    return len(changes) >= 20 and bool(np.mean(changes**2) < 2 * (1 - least) * spread)


def _aggregate(raw: bool, target: str, irregular: bool, times: _Times, values: Floats) -> Aggregate:
    """Amounts add up, and readings do not."""
    name = target.casefold()
    if not raw:
        return "mean"
    if _AMOUNT_NAME.search(name):
        return "sum"
    is_reading = _LEVEL_NAME.search(name) or (irregular and _is_smooth(times, values, 0.9))
    return "mean" if is_reading else "sum"


def _gaps(raw: bool, aggregate: Aggregate, steps: Integers, times: _Times, values: Floats) -> Gaps:
    """Totals that were grouped before they came here have lost their rows of zero."""
    if raw:
        return "zero" if aggregate in ("sum", "count") else "missing"
    if (values <= 0).any() or not (steps > 1).any() or _is_smooth(times, values, 0.5):
        return "missing"
    are_small_counts = (values == values.round()).all() and _share(values == 1) >= 0.05
    return "zero" if are_small_counts or _share(steps > 1) > 0.3 else "missing"
