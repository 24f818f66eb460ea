"""Reads a column of any type in SQL, as the manifest says."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from dbautoml.errors import DataError
from dbautoml.manifest import NULL_TEXT, Column
from dbautoml.scoring import spelling, values
from dbautoml.scoring.sql.expressions import Script, Sql

# A moment is a date or a timestamp, and a duration a time or an interval. An enum is text.
Family = Literal["integer", "decimal", "float", "boolean", "text", "moment", "duration"]

# Below this a 32-bit float is zero, which Postgres calls an underflow.
_SMALLEST_SINGLE = 2.0**-150


@dataclass(frozen=True)
class SqlColumn:
    """How to write a column in a query, and the family of its type."""

    sql: str
    family: Family


def read_number(script: Script, source: SqlColumn, column: Column) -> Sql:
    raw = Sql(script, source.sql)
    match source.family:
        case "integer" | "float":
            number = raw.within("CAST({} AS float8)")
        case "decimal":
            # DuckDB's own cast does not always give the nearest double.
            number = raw.within("CAST(CAST({} AS text) AS float8)")
        case "boolean":
            number = raw.within("CAST(CAST({} AS int) AS float8)")
        case "duration":
            number = _epoch(raw)
        case "text":
            number = _number_from_text(_folded(raw), column)
        case "moment":
            raise _wrong_type(source, column)
    if not column.single_precision:
        return number if source.family in ("integer", "boolean") else finite(number)
    rounded = "CASE WHEN abs({0}) <= {1} THEN 0 WHEN abs({0}) < {2} THEN CAST({0} AS float4) END"
    return number.named().within(
        f"CAST({rounded} AS float8)", _SMALLEST_SINGLE, values.SINGLE_LIMIT
    )


def read_date(script: Script, source: SqlColumn, column: Column) -> Sql:
    raw = Sql(script, source.sql)
    if source.family == "moment":
        within = "CASE WHEN {0} BETWEEN {1} AND {2} THEN {0} END"
        return _epoch(raw).named().within(within, values.FIRST_SECOND, values.LAST_SECOND)
    if source.family not in ("text", "integer"):
        raise _wrong_type(source, column)
    text = _folded(raw)
    cases = [_date_case(text, each) for each in dict.fromkeys([column.date_format, None])]
    return _parsed(text, cases, column)


def read_code(script: Script, source: SqlColumn, column: Column, levels: Sequence[str]) -> Sql:
    raw = Sql(script, source.sql)
    text = raw.within("CAST({} AS text)")
    match source.family:
        case "text":
            text = text.within("trim({}, ' ')")
        case "decimal":
            text = text.within("regexp_replace({}, {}, {})", r"[.]0+$|([.][0-9]*[1-9])0+$", r"\1")
        case "float":
            # How a float is spelled depends on the session, so the levels are read as numbers.
            cases = [raw.within("WHEN {0} = {1} THEN {1}", each) for each in _numerals(levels)]
            cases.append(raw.within("WHEN abs({}) < {} THEN 'another number'", math.inf))
            text = script.join("CASE {} END", " ", cases)
        case "moment" | "duration":
            raise _wrong_type(source, column)
    return script.position(text.within("coalesce({}, {})", NULL_TEXT), levels)


def finite(number: Sql) -> Sql:
    """NULL for NaN too, which both engines sort above infinity."""
    return number.named().within("CASE WHEN abs({0}) < {1} THEN {0} END", math.inf)


def _wrong_type(source: SqlColumn, column: Column) -> DataError:
    return DataError(
        f'Plain SQL cannot read the {source.family} "{column.name}" as a {column.kind}'
    )


def _numerals(levels: Sequence[str]) -> list[str]:
    numbers = filter(values.number_patterns(False)[0].match, levels)
    plain = (level for level in numbers if set(level) <= set("-.0123456789"))
    return [level for level in plain if values.spell_number(level) == level]


def _epoch(value: Sql) -> Sql:
    return value.within("CAST(extract(epoch FROM {}) AS float8)")


def _folded(raw: Sql) -> Sql:
    return raw.within("lower(trim(CAST({} AS text), {}))", spelling.SPACES).named("text")


def _matches(text: Sql, pattern: str) -> Sql:
    return text.within(
        "({} ~ {})" if text.script.is_postgres else "regexp_matches({}, {})", pattern
    )


def _parsed(text: Sql, cases: Sequence[Sql], column: Column) -> Sql:
    """The first case that applies; NULL for a blank; otherwise an error that names the column."""
    script = text.script
    blanks = script.join(
        "({})", ", ", [script.fill("{}", b) for b in sorted(values.blanks(column))]
    )
    words = (f'The column "{column.name}" holds ', f" where a {column.kind} is needed")
    message = text.within("{1} || {0} || {2}", *words)
    error = message.within("CAST({} AS float8)" if script.is_postgres else "error({})")
    last = text.within("WHEN {0} IS NULL OR {0} IN {1} THEN NULL ELSE {2}", blanks, error)
    return script.join("CASE {} END", " ", [*cases, last])


def _number_from_text(text: Sql, column: Column) -> Sql:
    ornament = spelling.ornament_pattern(column.decimal_comma)
    number = text.within(
        "CAST(replace(regexp_replace({}, {}, '', 'g'), ',', '.') AS float8)", ornament
    )
    is_number = _matches(text, spelling.number_pattern(column.decimal_comma))
    truths = text.within("WHEN {0} = 'true' THEN 1 WHEN {0} = 'false' THEN 0")
    return _parsed(text, [is_number.within("WHEN {} THEN {}", number), truths], column)


def _date_case(text: Sql, date_format: str | None) -> Sql:
    script, pattern = text.script, spelling.date_pattern(date_format)
    if script.is_postgres:
        groups = text.within("regexp_match({}, {})", pattern.numbered).named("text[]")
    else:
        names = script.join("[{}]", ", ", [script.fill("{}", name) for name in pattern.fields])
        groups = text.within("regexp_extract({}, {}, {})", pattern.numbered, names).named()

    def field(name: str) -> Sql | None:
        if name not in pattern.fields:
            return None
        key = pattern.fields.index(name) + 1 if script.is_postgres else f"'{name}'"
        return groups.within(f"nullif({{}}[{key}], '')")

    seconds = _seconds(script, field)
    return _matches(text, pattern.numbered).within("WHEN {} THEN {}", seconds)


def _seconds(script: Script, field: Callable[[str], Sql | None]) -> Sql:
    def number(name: str, default: int = 0) -> Sql:
        digits = field(name) or script.fill("NULL")
        return digits.within(f"coalesce(CAST({{}} AS int), {default})")

    year, month, hour = number("year"), number("month", 1), number("hour")
    if field("short_year"):
        century = f"CASE WHEN {{0}} < {spelling.CENTURY_PIVOT} THEN 2000 ELSE 1900 END"
        year = number("short_year").within(f"({{0}} + {century})")
    if name := field("month_name"):
        month = script.position(name, spelling.MONTHS).within("(CAST({} AS int) + 1)")
    if half := field("half"):
        hour = hour.within("({} % 12 + CASE WHEN {} = 'pm' THEN 12 ELSE 0 END)", half)
    parts = [year, month, number("day", 1), hour, number("minute"), number("second")]
    seconds = _epoch(script.join("make_timestamp({})", ", ", parts))
    if sign := field("zone_sign"):
        zone = number("zone_hour") * 3600 + number("zone_minute") * 60
        seconds -= zone * sign.within("CASE WHEN {} = '-' THEN -1 ELSE 1 END")
    if fraction := field("fraction"):
        microseconds = fraction.within("CAST(rpad(coalesce({}, ''), 6, '0') AS int)")
        seconds = (seconds * 1e6 + microseconds) / 1e6
    return seconds
