"""The calendar: which period a moment falls in, and the timestamp of a period.

Moments are microseconds since 1970. Periods are consecutive whole numbers.
"""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbautoml.forecasting.history import Integers
from dbautoml.json_options import Expected
from dbautoml.scoring.model import Floats

SECOND = 10**6
MINUTE, HOUR, DAY, WEEK = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND, 7 * 86_400 * SECOND
YEAR = 31_556_952 * SECOND
FIRST_MONDAY = 4 * DAY

_FIXED = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND}
_FIXED |= {"millisecond": 1000, "microsecond": 1}
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_SHORT = {"daily": "day", "h": "hour", "min": "minute", "s": "second", "ms": "millisecond"}
_SHORT |= {f"{unit}ly": unit for unit in ("hour", "week", "month", "quarter", "year")}
_SPELLING = re.compile(r"\s*([1-9][0-9]{0,3})?\s*([a-z]+)\s*")
_LONGEST_SEASON = 2016  # a week of five-minute periods


@dataclass(frozen=True)
class Calendar:
    unit: Literal["microsecond", "month"]
    step: int
    # Where period 0 has its timestamp, in the unit.
    offset: int = 0
    # How long before its timestamp a period begins: half a step, where times wobble.
    lead: int = 0
    # Which steps of a week from Monday exist, such as business days. Empty means all.
    slots: tuple[int, ...] = ()
    # A month's timestamp: this day or the month's last, moved off a weekend by the sign of `roll`.
    day: int = 1
    roll: int = 0
    # For times with a zone: whose wall clock the periods and their timestamps follow.
    zone: str | None = None

    @classmethod
    def parse(cls, text: object) -> "Calendar":
        spelled = text.lower() if isinstance(text, str) else ""
        if re.fullmatch(r"\s*(business[ _]day|weekday)s?\s*", spelled):
            return cls("microsecond", DAY, FIRST_MONDAY, slots=(0, 1, 2, 3, 4))
        if match := _SPELLING.fullmatch(spelled):
            count, unit = int(match[1] or 1), _SHORT.get(match[2], match[2].removesuffix("s"))
            if unit in _MONTHS and count * _MONTHS[unit] <= 1200:
                return cls("month", count * _MONTHS[unit])
            if unit in _FIXED:
                return cls("microsecond", count * _FIXED[unit], FIRST_MONDAY)
        raise Expected('a period such as "15 minutes", "day", "business day", "week" or "month"')

    def __str__(self) -> str:
        if self.step == DAY and self.slots == (0, 1, 2, 3, 4):
            return "business day"
        sizes = _MONTHS if self.unit == "month" else _FIXED
        unit, size = next((unit, size) for unit, size in sizes.items() if self.step % size == 0)
        return unit if self.step == size else f"{self.step // size} {unit}s"

    @property
    def length(self) -> int:
        """Of a period, roughly."""
        return self.step * YEAR // 12 if self.unit == "month" else self.step

    @property
    def _follows_the_wall(self) -> bool:
        """Hours run on evenly through a change of the clocks, and days do not."""
        return self.length > HOUR or bool(self.slots)

    def clock(self, moments: Integers) -> Integers:
        """The moments on the clock that the periods are counted by."""
        return wall_clock(moments, self.zone) if self._follows_the_wall else moments

    def periods(self, ticks: Integers) -> Integers:
        """From moments on this calendar's `clock`."""
        if self.unit == "month":
            return months_of(ticks) // self.step
        steps = (ticks - self.offset + self.lead) // self.step
        if not self.slots:
            return steps
        weeks, slot = np.divmod(steps, WEEK // self.step)
        rank: Integers = np.searchsorted(self.slots, slot, side="right") - 1
        return np.asarray(weeks * len(self.slots) + rank)

    def ticks(self, periods: Integers) -> Integers:
        """Each period's timestamp on this calendar's `clock`."""
        if self.unit == "month":
            return self._days_in(periods * self.step + self.offset).astype(np.int64) * DAY
        if self.slots:
            weeks, rank = np.divmod(periods, len(self.slots))
            periods = weeks * (WEEK // self.step) + np.take(self.slots, rank)
        return periods * self.step + self.offset

    def timestamps(self, periods: Integers, shifts: Integers | int = 0) -> Integers:
        """On the wall clock, as a cast to `timestamp` in the calendar's zone would give them."""
        ticks = self.ticks(periods) + shifts
        return ticks if self._follows_the_wall else wall_clock(ticks, self.zone)

    def _days_in(self, months: Integers) -> Integers:
        first, following = (
            (months + later).astype("datetime64[M]").astype("datetime64[D]") for later in (0, 1)
        )
        days = np.minimum(first + (self.day - 1), following - 1)
        if self.roll:
            days = np.busday_offset(days, 0, "forward" if self.roll > 0 else "backward")
        return np.asarray(days.astype(np.int64))

    def usual_seasons(self) -> tuple[int, ...]:
        """The periods in a day and in a week, or else in a year."""
        if self.length >= WEEK:
            counts = [round(YEAR / self.length)] if self.length < 0.6 * YEAR else []
        elif self.slots:
            days = len({slot * self.step // DAY for slot in self.slots})
            counts = [len(self.slots) // days] * (len(self.slots) % days == 0) + [len(self.slots)]
        else:
            spans = (HOUR, DAY) if self.step < 5 * MINUTE else (DAY, WEEK)
            counts = [span // self.step for span in spans if span % self.step == 0]
        return tuple(count for count in counts if 1 < count <= _LONGEST_SEASON)

    def phases(self, periods: Integers) -> Floats:
        """How far each period is through the longer cycles of the calendar, from 0 to 1."""
        if self.unit == "month":
            return ((periods * self.step + self.offset) % 12 / 12)[..., None]
        moments = self.timestamps(periods)
        if self.step >= WEEK:
            return (moments % YEAR / YEAR)[..., None]
        week = (moments - FIRST_MONDAY) % WEEK / WEEK
        if self.step < DAY:
            return np.stack([moments % DAY / DAY, week], axis=-1)
        month = (moments - Calendar("month", 1).ticks(months_of(moments))) / (31 * DAY)
        return np.stack([week, month, moments % YEAR / YEAR], axis=-1)


def months_of(moments: Integers) -> Integers:
    return moments.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)


def wall_clock(moments: Integers, zone: str | None) -> Integers:
    if zone is None:
        return moments
    local = pc.local_timestamp(pa.array(moments.ravel(), pa.timestamp("us", zone)))
    return np.asarray(local.cast(pa.int64())).reshape(moments.shape)


def is_zone(name: str) -> bool:
    try:
        wall_clock(np.zeros(1, np.int64), name)
    except (pa.ArrowException, ValueError):
        return False
    return bool(name)


def spell_moment(moment: int) -> str:
    text = str(np.datetime64(int(moment), "us").astype("datetime64[s]"))
    return text.removesuffix("T00:00:00").replace("T", " ")
