"""Decides what each column is. Converters are tried in order, and each is free to decline."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from dbautoml.manifest import MOST_CHARACTERS, Column, ColumnKind
from dbautoml.scoring.columns import as_text, is_blank, parse_dates, parse_numbers, plain
from dbautoml.scoring.model import Floats
from dbautoml.scoring.spelling import DAY_FIRST, MONTH_FIRST, PLAIN_DATES, TIMES

_KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|key|uuid|guid))$|(Id|ID|Key)$")
_NO_EXPONENT = re.compile("[a-df-zA-DF-Z]")
_ROWS_TO_JUDGE = 20
_GLANCE = 200
_GLANCED_CHARACTERS = 500
# What lies between spaces and has a letter; or a few letters of a script that has no spaces.
_WORD = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}]{2}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]{4}"
    r"|\pL[^\s\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]*"
)
# A text column of numbers may hold a few words, such as 'unknown', which then mean NULL.
_MOST_MISSING_WORDS = 5
# No number or date is spelled in more bytes, so a longer text is not worth parsing.
_LONGEST_VALUE = 1_000


@dataclass(frozen=True)
class Verdict:
    """How a column is read, or why it is left out."""

    name: str
    type: str
    column: Column | None = None
    reason: str | None = None
    doubt: str | None = None  # a reading that the user should check
    guessed: bool = True  # rather than set aside by an option


class RawColumn:
    def __init__(self, name: str, array: pa.ChunkedArray, source_rows: int) -> None:
        self.name = name
        self.array = plain(array)
        self.source_rows = source_rows

    @cached_property
    def present(self) -> int:
        return int(len(self.array) - self.array.null_count)

    @cached_property
    def is_text(self) -> bool:
        return bool(types.is_string(self.array.type) or types.is_large_string(self.array.type))

    @cached_property
    def words(self) -> pa.Array:
        """The distinct values as text, without the blank ones."""
        distinct = pc.unique(as_text(self.array))
        return distinct.filter(~is_blank(distinct))

    def used_as(self, column: Column, reason: str | None = None) -> Verdict:
        return Verdict(self.name, column.kind, column, reason)

    def left_out(self, kind: str, reason: str) -> Verdict:
        return Verdict(self.name, kind, None, reason)


def looks_like_key(name: str) -> bool:
    return _KEY_NAME.search(name) is not None


def judge(raw: RawColumn, asked: ColumnKind | None) -> Verdict:
    """The first converter's verdict. A type that the user asked for skips the guessing."""
    converters = _GUESSES if asked is None else _ASKED[asked]
    verdicts = (convert(raw) for convert in (_unsupported, _empty, *converters))
    fallback = raw.used_as(Column(raw.name, asked or "category"))
    return next((verdict for verdict in verdicts if verdict), fallback)


def _unsupported(raw: RawColumn) -> Verdict | None:
    kind = raw.array.type
    is_bytes = (types.is_binary, types.is_large_binary, types.is_fixed_size_binary)
    if types.is_nested(kind):
        return raw.left_out("other", "holds lists, structures or JSON")
    if types.is_binary_view(kind) or any(test(kind) for test in is_bytes):
        return raw.left_out("other", "holds bytes, JSON or another type that cannot be read")
    return None


def _empty(raw: RawColumn) -> Verdict | None:
    return None if raw.present else raw.left_out("other", "is always NULL")


def _native_date(raw: RawColumn) -> Verdict | None:
    is_date = types.is_date(raw.array.type) or types.is_timestamp(raw.array.type)
    return raw.used_as(Column(raw.name, "date")) if is_date else None


def _native_number(raw: RawColumn) -> Verdict | None:
    if raw.is_text:
        return None
    single = types.is_float32(raw.array.type)
    return raw.used_as(Column(raw.name, "number", single_precision=single))


def _numbered_rows(raw: RawColumn) -> Verdict | None:
    kind = raw.array.type
    if not (types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)):
        return None
    numbers = raw.array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if not (numbers == np.round(numbers)).all() or len(pc.unique(raw.array)) < len(numbers):
        return None
    return _key_among(raw, numbers)


def _long_codes(raw: RawColumn) -> Verdict | None:
    """Integers so large that most would be the same double differ only as categories."""
    if not types.is_integer(raw.array.type) or raw.array.type.bit_width < 64:
        return None
    if max(abs(end.as_py()) for end in pc.min_max(raw.array).values()) <= 2**53:
        return None
    distinct = pc.unique(raw.array).drop_null()
    if 2 * len(pc.unique(distinct.cast(pa.float64(), safe=False))) > len(distinct):
        return None
    return _unique_text(raw) or raw.used_as(Column(raw.name, "category"), "too long for numbers")


def _key_among(raw: RawColumn, distinct: Floats) -> Verdict | None:
    """Whole numbers that never repeat are a key if so named, or too dense to differ by chance."""
    if looks_like_key(raw.name):
        return raw.left_out("identifier", "is a key with a different value in every row")
    if len(distinct) >= _ROWS_TO_JUDGE and np.ptp(distinct) <= 2 * raw.source_rows:
        return raw.left_out("identifier", "numbers the rows")
    return None


def _read_all(words: pa.Array, parse: Callable[[pa.Array], Floats]) -> tuple[str, ...] | None:
    """The few words that `parse` cannot read, or None where it does not suit the column."""
    if (pc.max(pc.binary_length(words)).as_py() or 0) > _LONGEST_VALUE:
        return None
    for part in (words[:_GLANCE], words):
        unread = np.isnan(parse(part))
        if not len(part) or unread.sum() > min(_MOST_MISSING_WORDS, len(part) // _ROWS_TO_JUDGE):
            return None
    strays: list[str] = words.filter(unread).to_pylist()
    # A word with a digit is a value in another format, and reading it as NULL would lose it.
    return None if any(re.search(r"\d", word) for word in strays) else tuple(sorted(strays))


def _has_too_many_words(raw: RawColumn) -> bool:
    """Spares a wide table's categories the parsers. No number has a letter but an exponent's."""
    glance = pc.utf8_slice_codeunits(raw.words[:_ROWS_TO_JUDGE], 0, _GLANCED_CHARACTERS)
    worded = sum(bool(_NO_EXPONENT.search(word)) for word in glance.to_pylist())
    return worded > min(_MOST_MISSING_WORDS, len(raw.words) // _ROWS_TO_JUDGE)


def _text_number(raw: RawColumn) -> Verdict | None:
    if _has_too_many_words(raw):
        return None
    for comma in (False, True):
        strays = _read_all(raw.words, lambda text, comma=comma: parse_numbers(text, comma))  # type: ignore[misc]
        if strays is not None:
            column = Column(raw.name, "number", decimal_comma=comma, missing_words=strays)
            return raw.used_as(column, "numbers held as text")
    return None


def _guessed_text_number(raw: RawColumn) -> Verdict | None:
    # Leading zeros mark a code, such as a postcode, in which '007' is not '7'.
    if pc.match_substring_regex(raw.words, r"^0\d+$").true_count:
        return None
    verdict = _text_number(raw)
    if verdict and len(raw.words) == len(raw.array):
        numbers = parse_numbers(raw.words, False)
        if (numbers == np.round(numbers)).all():
            return _key_among(raw, numbers) or verdict
    return verdict


def _date_readings(raw: RawColumn) -> Iterator[Column]:
    if pc.match_substring_regex(raw.words[:_GLANCE], r"\d.*\W.*\d").true_count == 0:
        return
    days = (*MONTH_FIRST, *DAY_FIRST, *PLAIN_DATES)
    has_time = pc.match_substring(raw.words[:_GLANCE], ":").true_count > 0
    times = TIMES[1:] if has_time else TIMES[:1]
    for spelling in (None, *(day + time for day in days for time in times)):
        strays = _read_all(raw.words, lambda text, form=spelling: parse_dates(text, form))  # type: ignore[misc]
        if strays is not None:
            yield Column(raw.name, "date", date_format=spelling, missing_words=strays)


def _text_date(raw: RawColumn) -> Verdict | None:
    readings = _date_readings(raw)
    first = next(readings, None)
    if first is None:
        return None
    verdict = raw.used_as(first, "dates held as text")
    if (first.date_format or "").startswith(MONTH_FIRST) and next(readings, None):
        doubt = (
            f"\"{raw.name}\" could be day first or month first, as in '{raw.words[0]}'. It was "
            "read month first; cast it to a date if that is wrong."
        )
        return replace(verdict, doubt=doubt)
    return verdict


def is_free_text(values: pa.Array) -> bool:
    """Whether strings are phrases too varied to be categories. Longer ones need vary less."""
    distinct = pc.unique(values).drop_null()
    glance = pc.utf8_slice_codeunits(distinct[:_GLANCE], 0, _GLANCED_CHARACTERS)
    # Arrow compiles a pattern at every call, and Unicode's classes take it many milliseconds.
    word = _WORD if pc.string_is_ascii(glance).false_count else r"[A-Za-z]\S*"
    words = pc.mean(pc.count_substring_regex(glance, word)).as_py() or 0
    filled = len(values) - values.null_count - pc.equal(values, "").true_count
    return words >= 2.5 and len(distinct) > min(filled / 2, 25 if words >= 6 else 200)


def _free_text(raw: RawColumn) -> Verdict | None:
    return raw.used_as(Column(raw.name, "text")) if is_free_text(raw.array) else None


def _unique_text(raw: RawColumn) -> Verdict | None:
    """Text that hardly ever repeats, so that no value says anything about another row."""
    filled = len(raw.array) - int(is_blank(as_text(raw.array)).sum())
    # Where it is often missing, whether it is filled in still says something.
    if len(raw.words) < 0.95 * filled or filled < 0.9 * len(raw.array):
        return None
    return raw.left_out("identifier", "has a different value in nearly every row")


def _long_text(raw: RawColumn) -> Verdict | None:
    """A model holds each of a category's levels whole, and only the terms of a text."""
    if pc.max(pc.binary_length(raw.array)).as_py() <= MOST_CHARACTERS:
        return None
    return raw.used_as(Column(raw.name, "text"), "has values too long for categories")


_Converter = Callable[[RawColumn], Verdict | None]
_GUESSES: tuple[_Converter, ...] = (
    _native_date,
    _numbered_rows,
    _long_codes,
    _native_number,
    _guessed_text_number,
    _text_date,
    _free_text,
    _unique_text,
    _long_text,
)
_ASKED: dict[ColumnKind, tuple[_Converter, ...]] = {
    "number": (_native_number, _text_number),
    "date": (_native_date, _text_date),
    "category": (),
    "text": (),
}
