"""Reads a time budget in any of the ways that Postgres spells an interval."""

import re

from dbautoml.errors import InvalidArgument
from dbautoml.limits import MAX_BUDGET_SECONDS

DEFAULT_BUDGET = "5 min"

_DAY = 86_400
_MAX_LENGTH = 200
_UNITS = {
    word: seconds
    for words, seconds in {
        "us usec usecs usecond useconds microsecond microseconds": 1e-6,
        "ms msec msecs msecond mseconds millisecond milliseconds": 1e-3,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": _DAY,
        "w week weeks": 7 * _DAY,
        "mon mons month months": 30 * _DAY,
        "y yr yrs year years": 365.25 * _DAY,
    }.items()
    for word in words.split()
}
_NUMBER = r"[0-9]+(?:\.[0-9]*)?|\.[0-9]+"
_TERM = re.compile(
    r"[\s,]*(?P<sign>[-+]?)\s*(?:(?P<clock>[0-9]+(?::[0-9]{1,2}){1,2}(?:\.[0-9]*)?)"
    rf"|(?P<number>{_NUMBER})\s*(?P<unit>[a-z]*))"
)
_ISO = re.compile(rf"p((?:(?:{_NUMBER})[ymwd])*)(?:t((?:(?:{_NUMBER})[hms])+|[0-9:.]+))?")


def parse_budget(text: str) -> float:
    """The budget in seconds."""
    seconds = _seconds(text.strip().lower()) if len(text) <= _MAX_LENGTH else None
    if seconds is None:
        raise InvalidArgument(
            f'The budget "{text[:_MAX_LENGTH]}" is not a length of time',
            "Write, for example, '90 s', '5 min', '1h30m' or '00:05:00'.",
        )
    if not 0 < seconds <= MAX_BUDGET_SECONDS:
        raise InvalidArgument(f'The budget "{text}" must be above zero and at most a year')
    return seconds


def _seconds(text: str) -> float | None:
    if iso := _ISO.fullmatch(text):
        text = iso[1].replace("m", "mon") + (iso[2] or "")
    terms = list(_TERM.finditer(text := text.removeprefix("@")))
    if not terms or "".join(term[0] for term in terms) != text:
        return None
    total = 0.0
    for term, following in zip(terms, [*terms[1:], None], strict=True):
        seconds = _clock(term["clock"]) if term["clock"] else _quantity(term, following)
        if seconds is None:
            return None
        total += -seconds if term["sign"] == "-" else seconds
    return total


def _quantity(term: re.Match[str], following: re.Match[str] | None) -> float | None:
    # A bare number is seconds at the end, and days before a clock time or hours.
    implied = "s"
    if following is not None:
        implied = "d" if following["clock"] or _UNITS.get(following["unit"]) == 3600 else ""
    unit = _UNITS.get(term["unit"] or implied)
    return None if unit is None else float(term["number"]) * unit


def _clock(text: str) -> float | None:
    fields = [float(field) for field in text.split(":")]
    if len(fields) == 2:
        # Postgres reads 1:30 as hours and minutes, but 1:30.5 as minutes and seconds.
        fields = [0, *fields] if "." in text else [*fields, 0]
    hours, minutes, seconds = fields
    return (hours * 60 + minutes) * 60 + seconds if minutes < 60 and seconds <= 60 else None
