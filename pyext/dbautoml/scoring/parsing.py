"""Numbers and dates from columns of text. Lenient: what cannot be read is NaN."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dbautoml.scoring import spelling
from dbautoml.scoring.model import Floats
from dbautoml.scoring.values import DAY

Text: TypeAlias = pa.Array | pa.ChunkedArray
_Integers = NDArray[np.int64]


def is_blank(text: Text) -> NDArray[np.bool_]:
    """Where the text is NULL, only spaces, or a marker such as N/A."""
    markers = pa.array([None, *spelling.BLANKS], pa.string())
    return np.asarray(pc.is_in(_folded(text), markers), dtype=np.bool_)


def parse_numbers(text: Text, decimal_comma: bool = False) -> Floats:
    """Reads 1234.5, 1,234.50, $12.00 and 12% (as 12)."""
    trimmed = pc.utf8_trim(text, spelling.SPACES)
    numbers = None if decimal_comma else _plain_numbers(trimmed)
    if numbers is None:
        valid = pc.match_substring_regex(trimmed, spelling.number_pattern(decimal_comma))
        digits = pc.replace_substring_regex(
            _only(valid, trimmed), spelling.ornament_pattern(decimal_comma), ""
        )
        numbers = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    return finite_or_nan(numbers.to_numpy(zero_copy_only=False))


def parse_dates(text: Text, date_format: str | None = None) -> Floats:
    """Seconds since 1970 in UTC, from a strptime format or ISO 8601."""
    pattern = spelling.date_pattern(date_format)
    distinct = pc.unique(text)
    fields = pc.extract_regex(_folded(distinct), pattern.named)
    seconds = _seconds(dict(zip(pattern.fields, fields.flatten(), strict=True)), len(distinct))
    seconds[np.asarray(fields.is_null())] = np.nan
    return seconds[np.asarray(pc.index_in(text, distinct), dtype=np.intp)]


def finite_or_nan(numbers: Floats) -> Floats:
    infinite = np.isinf(numbers)
    return np.where(infinite, np.nan, numbers) if infinite.any() else numbers


def _folded(text: Text) -> Text:
    return pc.utf8_lower(pc.utf8_trim(text, spelling.SPACES))


def _only(keep: Text, text: Text) -> Text:
    return pc.if_else(keep, text, pa.scalar(None, text.type))


def _plain_numbers(trimmed: Text) -> Text | None:
    """The common case, at a tenth of the cost of the patterns."""
    present = _only(pc.not_equal(trimmed, ""), trimmed)
    try:
        # A cast is slow to fail, since it words an error for every value.
        present[:16].cast(pa.float64())
        return present.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _seconds(fields: dict[str, pa.Array], count: int) -> Floats:
    def number(name: str, default: _Integers | int = 0) -> _Integers:
        if name not in fields:
            return np.broadcast_to(default, count)
        pad = pc.ascii_rpad if name == "fraction" else pc.ascii_lpad
        return np.asarray(pad(fields[name].fill_null(""), 6, "0").cast(pa.int64()))

    def position(name: str, words: tuple[str, ...]) -> _Integers:
        if name not in fields:
            return np.zeros(count, np.int64)
        return np.asarray(pc.index_in(fields[name], pa.array(words)).fill_null(0), np.int64)

    short_year = number("short_year")
    year = number("year", short_year + np.where(short_year < spelling.CENTURY_PIVOT, 2000, 1900))
    month = number("month", position("month_name", spelling.MONTHS) + 1)
    day, hour, minute, second = number("day", 1), number("hour"), number("minute"), number("second")
    if "half" in fields:
        hour = hour % 12 + 12 * position("half", ("am", "pm"))
    zone = (number("zone_hour") * 60 + number("zone_minute")) * 60
    zone = np.where(position("zone_sign", ("+", "-")), -zone, zone)

    months = (year - 1970) * 12 + month - 1
    days = _first_day(months) + day - 1
    valid = (year > 0) & (month > 0) & (month <= 12) & (day > 0) & (days < _first_day(months + 1))
    valid &= (hour < 24) & (minute < 60) & (second < 60)
    whole = days * DAY + (hour * 60 + minute) * 60 + second - zone
    return np.where(valid, (whole * 10**6 + number("fraction")) / 1e6, np.nan)


def _first_day(months_since_1970: _Integers) -> _Integers:
    return months_since_1970.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
