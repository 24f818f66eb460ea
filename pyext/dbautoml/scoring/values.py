"""Reads single Python or JSON values as `columns` reads arrays, without the cost of Arrow."""

import math
import re
import struct
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache, lru_cache

from dbautoml.errors import DataError, UnknownColumn, nearest
from dbautoml.manifest import MOST_CHARACTERS, NULL_TEXT, Column
from dbautoml.scoring import spelling

DAY = 86_400
# A month of an interval, and a year, as both engines count them in `epoch`.
MONTH = 30 * DAY
YEAR = 365.25 * DAY
# The years 1 to 9999. A date outside them is missing.
FIRST_SECOND, LAST_SECOND = -62_135_596_800, 253_402_300_800
# From here on, a number rounds to infinity as a 32-bit float.
SINGLE_LIMIT = 2.0**128 - 2.0**103

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = datetime(1970, 1, 1)
# How Postgres sends a single row's dates. The general parser would be a quarter of that row's time.
_AS_IN_JSON = re.compile(
    r"\d{4}-\d\d-\d\d(T(?!24)\d\d:\d\d:\d\d(\.\d{1,6})?([-+]\d\d:[0-5]\d)?)?", re.ASCII
)
_INTERVAL = re.compile(
    r"(?:([-+]?\d{1,9}) years? ?)?(?:([-+]?\d{1,9}) mon(?:th)?s? ?)?(?:([-+]?\d{1,9}) days? ?)?"
    r"(?:([-+]?)(\d{1,10}):(\d\d)(?::(\d\d)(?:\.(\d{1,6}))?)?(?:[-+]\d\d(?::\d\d)?)?)?"
)
_BEYOND_THE_CALENDAR = re.compile(r"\d{4}-\d\d-\d\d.* \(?bc\)?.*|\d{5,}-\d\d-\d\d.*")


def match_columns(columns: Iterable[Column], names: Sequence[str]) -> list[int]:
    """Each column's position among `names`: spelled exactly, or else ignoring case."""
    exact: dict[str, list[int]] = {}
    folded: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        exact.setdefault(name, []).append(position)
        folded.setdefault(name.casefold(), []).append(position)
    positions = []
    for column in columns:
        found = exact.get(column.name) or folded.get(column.name.casefold())
        if not found:
            message = f'The model needs the column "{column.name}", which the row does not have'
            raise UnknownColumn(message, nearest(column.name, names))
        if len(found) > 1:
            message = f'The row has {len(found)} columns that could be "{column.name}"'
            raise UnknownColumn(message, "Pass only one of them.")
        positions.append(found[0])
    return positions


def read_number(value: object, column: Column) -> float:
    """A value of a number column; NaN where it is missing."""
    if isinstance(value, float | Decimal):
        number = float(value)
    elif isinstance(value, int):
        number = float(value) if abs(value) <= sys.float_info.max else math.nan
    elif value is None:
        return math.nan
    elif isinstance(value, timedelta):
        number = value.total_seconds()
    elif isinstance(value, str | time):
        number = _number_from_text(str(value), column)
    else:
        raise unreadable(value, column)
    if column.single_precision:
        fits = abs(number) < SINGLE_LIMIT
        return float(struct.unpack("f", struct.pack("f", number))[0]) if fits else math.nan
    return number if math.isfinite(number) else math.nan


def read_date(value: object, column: Column) -> float:
    """A value of a date column, in seconds since 1970; NaN where it is missing."""
    spelled = value.isoformat() if isinstance(value, date) else spell(value)
    if spelled and not column.date_format and _AS_IN_JSON.fullmatch(spelled):
        with suppress(ValueError):
            moment = datetime.fromisoformat(spelled)
            return (moment - (_EPOCH if moment.tzinfo else _NAIVE_EPOCH)).total_seconds()
    text = (spelled or "").strip(spelling.SPACES).lower()
    for date_format in (column.date_format, None):
        if (seconds := _parse_date(text, date_format)) is not None:
            return seconds
    if text in blanks(column) or _BEYOND_THE_CALENDAR.fullmatch(text):
        return math.nan
    raise unreadable(value, column)


def read_category(value: object, column: Column) -> str:
    """A value of a category column."""
    if isinstance(value, list | dict | bytes):
        raise unreadable(value, column)
    text = spell(value)
    return NULL_TEXT if text is None else text.strip(" ")


def read_text(value: object, column: Column) -> str:
    """A value of a text column."""
    if isinstance(value, list | dict | bytes):
        raise unreadable(value, column)
    return (spell(value) or "")[:MOST_CHARACTERS]


def spell(value: object) -> str | None:
    """The one spelling of a value, whichever type holds it."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float | Decimal):
        return spell_number(str(value))
    if isinstance(value, datetime):
        in_utc = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return in_utc.isoformat().removesuffix("T00:00:00")
    return str(value)


def spell_number(digits: str) -> str | None:
    """A number with no exponent and no trailing zeros."""
    number = Decimal(digits)
    if not number.is_finite():
        return None
    text = f"{number:f}" if number else "0"
    return text.rstrip("0").removesuffix(".") if "." in text else text


@lru_cache(maxsize=1024)
def blanks(column: Column) -> frozenset[str]:
    """The trimmed, lower-case texts that mean NULL in a column of numbers or dates."""
    return spelling.BLANKS | {word.strip(spelling.SPACES).lower() for word in column.missing_words}


def unreadable(value: object, column: Column) -> DataError:
    shown = repr(value if isinstance(value, str) else str(value))
    shown = shown if len(shown) <= 60 else f"{shown[:56]}...'"
    return DataError(f'The column "{column.name}" holds {shown} where a {column.kind} is needed')


@cache
def number_patterns(decimal_comma: bool) -> tuple[re.Pattern[str], re.Pattern[str]]:
    number = re.compile(spelling.number_pattern(decimal_comma))
    return number, re.compile(spelling.ornament_pattern(decimal_comma))


def _number_from_text(original: str, column: Column) -> float:
    text = original.strip(spelling.SPACES).lower()
    number, ornament = number_patterns(column.decimal_comma)
    if number.match(text):
        return float(ornament.sub("", text).replace(",", "."))
    if text in blanks(column):
        return math.nan
    if text in ("true", "false"):
        return float(text == "true")
    if interval := _INTERVAL.fullmatch(text):
        return _interval_seconds(*interval.groups(""))
    raise unreadable(original, column)


def _interval_seconds(*parts: str) -> float:
    years, months, days, sign, hours, minutes, seconds, fraction = parts
    all_months = 12 * int(years or 0) + int(months or 0)
    whole_years = int(all_months / 12)
    calendar = whole_years * YEAR + (all_months - 12 * whole_years) * MONTH + int(days or 0) * DAY
    clock = (int(hours or 0) * 60 + int(minutes or 0)) * 60 + int(seconds or 0)
    microseconds = clock * 10**6 + int(fraction.ljust(6, "0"))
    return calendar + (-microseconds if sign == "-" else microseconds) / 10**6


def _parse_date(text: str, date_format: str | None) -> float | None:
    match = re.match(spelling.date_pattern(date_format).named, text)
    if not match:
        return None
    found = {name: digits for name, digits in match.groupdict().items() if digits}

    def field(name: str, default: int = 0) -> int:
        return int(found.get(name, default))

    short_year = field("short_year")
    year = field("year", short_year + (2000 if short_year < spelling.CENTURY_PIVOT else 1900))
    month = field("month", spelling.MONTHS.index(found.get("month_name", "jan")) + 1)
    hour = field("hour") % 12 + 12 * (found["half"] == "pm") if "half" in found else field("hour")
    microsecond = int(found.get("fraction", "").ljust(6, "0"))
    try:
        moment = datetime(
            year, month, field("day", 1), hour, field("minute"), field("second"), microsecond, UTC
        )
    except ValueError:
        return None
    zone = timedelta(hours=field("zone_hour"), minutes=field("zone_minute"))
    return (moment - _EPOCH + (zone if found.get("zone_sign") == "-" else -zone)).total_seconds()
