"""The Gregorian calendar in plain arithmetic, so that arrays, graphs and SQL can all run it."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, TypeVar

from dbautoml.scoring.values import DAY

_Number = TypeVar("_Number", bound=Any)

_DAYS_IN_400_YEARS = 146_097
_DAYS_FROM_MARCH_0000_TO_1970 = 719_468


class Part(IntEnum):
    """The parts by number, since compiled code takes no text."""

    month = 0
    day = 1
    weekday = 2
    day_of_year = 3
    second_of_day = 4


def date_part(seconds: _Number, part: int, floor: Callable[[_Number], _Number]) -> Any:
    """A `DatePart` of seconds since 1970. NaN stays NaN."""
    days = floor(seconds / DAY)
    if part == Part.second_of_day:
        return seconds - days * DAY
    if part == Part.weekday:
        return days + 3 - floor((days + 3) / 7) * 7
    # Years start in March here, which puts the leap day last.
    shifted = days + _DAYS_FROM_MARCH_0000_TO_1970
    of_era = shifted - floor(shifted / _DAYS_IN_400_YEARS) * _DAYS_IN_400_YEARS
    leap_days = floor(of_era / 1460) - floor(of_era / 36_524) + floor(of_era / 146_096)
    year = floor((of_era - leap_days) / 365)
    leap_years = floor(year / 4) - floor(year / 100)
    of_year = of_era - year * 365 - leap_years
    month = floor((of_year * 5 + 2) / 153)
    if part == Part.day:
        return of_year - floor((month * 153 + 2) / 5) + 1
    before_march = floor(month / 10)
    if part == Part.month:
        return month + 3 - before_march * 12
    last = year - 1
    is_leap = leap_years - floor(last / 4) + floor(last / 100) - floor(last / 400)
    return of_year + is_leap + 60 - before_march * (is_leap + 365)
