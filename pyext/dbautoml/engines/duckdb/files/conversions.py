"""The ways in which a column of text may be numbers, dates, times or truth values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from dbautoml.quoting import literal
from dbautoml.scoring import spelling

# As typesetters and East Asian keyboards write them.
_VARIANT_SIGNS = "\u2212\uff0d\uff0e\uff0c" + "".join(map(chr, range(0xFF10, 0xFF1A)))
_PLAIN_SIGNS = "--.,0123456789"
_TO_PLAIN = str.maketrans(_VARIANT_SIGNS, _PLAIN_SIGNS)
_CLOCK = "[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.][0-9]+)?)?"
_ISO_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ZONE = " ?(?:z|utc|[-+][0-9]{2}(?::?[0-9]{2})?)"
_INTEGER = "-?[0-9]{1,18}(?:[.]0)?"
_DOUBLE = "[-+]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)(?:e[-+]?[0-9]+)?"


@dataclass(frozen=True)
class Conversion:
    noun: str
    pattern: str  # matches a whole cell in lower case, whatever its digits
    # Both are SQL, in which @ is the cell: whether it is spelled in this way, and if so its value.
    test: str
    value: str
    # The side that it takes, where another conversion reads the same text otherwise.
    custom: str | None = None
    # Whether a cell can pass the test and be impossible, as 30 February is. Its value is NULL.
    may_fail: bool = False
    takes_variant_signs: bool = False

    def fits(self, shape: str) -> bool:
        plain = shape.translate(_TO_PLAIN) if self.takes_variant_signs else shape
        return re.fullmatch(self.pattern, plain) is not None

    def sql(self, cell: str) -> str:
        """NULL for a cell that is spelled in any other way."""
        return f"CASE WHEN {self.test} THEN {self.value} END".replace("@", cell)


def _matches(pattern: str) -> str:
    return f"regexp_full_match(@, {literal('(?i)' + pattern)})"


def _moment(noun: str, pattern: str, sql_type: str) -> Conversion:
    # DuckDB wants the T and the Z of a timestamp in upper case.
    value = f"TRY_CAST(upper(@) AS {sql_type})"
    return Conversion(noun, pattern, _matches(pattern), value, may_fail=True)


def _written_number(mark: str, *, whole: bool) -> Conversion:
    """With grouping, a currency or percent sign, or an accountant's minus."""
    number = spelling.number_pattern(mark == ",").strip("^$")
    pattern = f"{number}-?|[(]{number}[)]"
    if whole:
        group = "[.' \u00a0\u202f]" if mark == "," else "[,' \u00a0\u202f]"
        number = f"(?:[0-9]{{1,3}}(?:{group}[0-9]{{3}}){{1,5}}|[0-9]{{1,18}})"
        pattern = f"-?{number}|{number}-|[(]{number}[)]"
    plain = f"translate(@, '{_VARIANT_SIGNS}', '{_PLAIN_SIGNS}')"
    digits = f"regexp_replace({plain}, {literal(spelling.ornament_pattern(mark == ','))}, '', 'g')"
    sign = f"CASE WHEN regexp_matches({plain}, '[-)]$') THEN '-' ELSE '' END"
    signed = f"{sign} || replace(rtrim({digits}, '-'), ',', '.')"
    test = f"regexp_full_match({plain}, {literal(pattern)})"
    value = f"CAST({signed} AS {'BIGINT' if whole else 'DOUBLE'})"
    return Conversion("numbers", pattern, test, value, mark, takes_variant_signs=True)


def _written_dates() -> Iterator[Conversion]:
    """Each spelling of a day: first alone, and then with any time of day, or none at midnight."""
    customs = dict.fromkeys(spelling.MONTH_FIRST, "month-first")
    customs |= dict.fromkeys(spelling.DAY_FIRST, "day-first")
    for day in (*customs, *spelling.PLAIN_DATES):
        for sql_type, times in (("DATE", spelling.TIMES[:1]), ("TIMESTAMP", spelling.TIMES)):
            formats = [day + time for time in times]
            pattern = "|".join(spelling.date_pattern(each).numbered for each in formats)
            parsed = f"try_strptime(@, [{', '.join(map(literal, formats))}])"
            value, custom = f"CAST({parsed} AS {sql_type})", customs.get(day)
            yield Conversion("dates", pattern, _matches(pattern), value, custom, may_fail=True)


@cache
def conversions() -> tuple[Conversion, ...]:
    """In order of preference."""
    return (
        # The commonest are tested by a cast, which is much quicker than a pattern.
        Conversion("numbers", _INTEGER, "TRY_CAST(@ AS DOUBLE) % 1 = 0", "CAST(@ AS BIGINT)"),
        Conversion("numbers", _DOUBLE, "isfinite(TRY_CAST(@ AS DOUBLE))", "CAST(@ AS DOUBLE)", "."),
        *(_written_number(mark, whole=whole) for mark in ".," for whole in (True, False)),
        Conversion("truth values", "true|false", _matches("true|false"), "CAST(@ AS BOOLEAN)"),
        _moment("dates", _ISO_DAY, "DATE"),
        _moment("dates", f"{_ISO_DAY}(?:[t ]{_CLOCK})?", "TIMESTAMP"),
        _moment("dates", f"{_ISO_DAY}[t ]{_CLOCK}{_ZONE}", "TIMESTAMPTZ"),
        _moment("times", _CLOCK, "TIME"),
        *_written_dates(),
    )
