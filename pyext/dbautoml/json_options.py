"""Reads any function's `options` argument: a JSON object with a reader for each known key."""

import json
import math
import re
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any, get_args

from dbautoml.errors import InvalidArgument, LimitExceeded, is_storable, nearest
from dbautoml.limits import MAX_OPTIONS_LENGTH

Reader = Callable[[object], Any]

_SIZE = re.compile(r"\s*([0-9]{1,15}(?:\.[0-9]+)?)\s*([kmgt])i?b?\s*", re.IGNORECASE)
_MIN_SIZE = 2**20


class Expected(Exception):
    """A reader refuses a value, saying what it takes."""


def read_object(text: str, readers: Mapping[str, Reader]) -> dict[str, Any]:
    """The keys that were given, each as its reader returns it. A null counts as not given."""
    if len(text) > MAX_OPTIONS_LENGTH:
        raise LimitExceeded(f"The options have more than {MAX_OPTIONS_LENGTH:,} characters")
    try:
        given = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"The options are not valid JSON: {error}") from None
    if not isinstance(given, dict):
        raise InvalidArgument(f"The options must be a JSON object, not {_shown(given)}")
    for key in given:
        if key not in readers:
            hint = nearest(key, readers) or f"The options are: {', '.join(readers)}."
            raise InvalidArgument(f'No such option: "{key}"', hint)
    return {
        key: _read(key, value, readers[key]) for key, value in given.items() if value is not None
    }


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """JSON lets the last of two keys win, which would silently undo the first "exclude"."""
    given: dict[str, object] = {}
    for key, value in pairs:
        if key in given:
            raise InvalidArgument(f'The options have the key "{key}" twice')
        given[key] = value
    return given


def _read(key: str, value: object, reader: Reader) -> Any:
    try:
        return reader(value)
    except Expected as expected:
        message = f'The option "{key}" takes {expected}, not {_shown(value)}'
        raise InvalidArgument(message) from None


def _shown(value: object) -> str:
    # Piece by piece, so that a long or deep value costs only as much as is shown of it.
    text = "".join(islice(json.JSONEncoder(ensure_ascii=False).iterencode(value), 81))
    return text if len(text) <= 80 else text[:77] + "..."


def text_value(value: object) -> str:
    if not isinstance(value, str) or not is_storable(value):
        raise Expected("text")
    return value


def label(value: object) -> str:
    """A class, where true and 1 stand for their text."""
    if isinstance(value, list | dict) or (isinstance(value, float) and not math.isfinite(value)):
        raise Expected("a class label")
    return text_value(value) if isinstance(value, str) else json.dumps(value)


def boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise Expected("true or false")
    return value


def positive_number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e300:
        raise Expected("a number above zero")
    return float(value)


def size(value: object) -> int:
    """Bytes. As in Postgres, a GB is 1024 MB."""
    if isinstance(value, str) and (match := _SIZE.fullmatch(value)):
        value = float(match[1]) * 1024 ** ("kmgt".index(match[2].lower()) + 1)
    if not isinstance(value, int | float) or not _MIN_SIZE <= value < math.inf:
        raise Expected('a size such as "4 GB"')
    return int(value)


def whole_number(low: int, high: int) -> Reader:
    def read(value: object) -> int:
        if type(value) is not int or not low <= value <= high:
            raise Expected(f"a whole number from {low} to {high}")
        return value

    return read


def one_of(literal: object) -> Reader:
    def read(value: object) -> object:
        if value not in get_args(literal):
            raise Expected("one of " + ", ".join(get_args(literal)))
        return value

    return read


def list_of(reader: Reader) -> Reader:
    """A list, where a single item may stand alone."""

    def read(value: object) -> tuple[Any, ...]:
        return tuple(map(reader, value if isinstance(value, list) else [value]))

    return read
