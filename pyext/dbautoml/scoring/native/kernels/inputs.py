"""Reads Arrow buffers into features."""

import math
from enum import IntEnum

import numpy as np

from dbautoml.scoring.native.primitives import Doubles, Int8s, Int16s, Int32s, Int64s, Singles

# The words that describe one column of a batch. Only strings have text.
FORMAT, OFFSET, LENGTH, VALIDITY, DATA, TEXT, SOURCE_WORDS = range(7)
# The words of a slot in a table of levels. An empty slot has size 0.
_HEAD, _NECK, _SIZE, _CODE, LEVEL_WORDS = range(5)

_SPACE = ord(" ")
GOLDEN = -0x61C8864680B583EB  # 2**64 over the golden ratio, which spreads keys evenly


class Format(IntEnum):
    """Arrow's types, by their own names."""

    double = 0
    float = 1
    int64 = 2
    int32 = 3
    int16 = 4
    int8 = 5
    bool = 6
    string = 7
    large_string = 8


def read_numbers(start: int, rows: int, source: Int64s, single: int, out: Doubles) -> None:
    kind, data, first = source[FORMAT], source[DATA], source[OFFSET] + start
    validity = source[VALIDITY]
    for row in range(rows):
        at = first + row
        if kind == Format.double:
            x = Doubles(data)[at]
        elif kind == Format.float:
            x = Singles(data)[at]
        elif kind == Format.int64:
            x = Int64s(data)[at]
        elif kind == Format.int32:
            x = Int32s(data)[at]
        elif kind == Format.int16:
            x = Int16s(data)[at]
        elif kind == Format.int8:
            x = Int8s(data)[at]
        else:
            x = _bit(data, at)
        if single:
            x = float(np.float32(x))
        out[row] = x if abs(x) < math.inf else math.nan
    if validity:
        for row in range(rows):
            out[row] = out[row] if _bit(validity, first + row) else math.nan


def index_levels(count: int, ends: Int64s, text: Int8s, table: Int64s, mask: int) -> None:
    """Fills a hash table with the levels. Level n is `text[ends[n]:ends[n + 1]]`."""
    for code in range(count):
        level, size = text + ends[code], ends[code + 1] - ends[code]
        slot = _find(level, size, size, table, mask, ends, text)
        slot[_HEAD], slot[_NECK] = _word(level, size, size), _word(level + 8, size - 8, size - 8)
        slot[_SIZE], slot[_CODE] = size + 1, code


def read_codes(
    start: int,
    rows: int,
    source: Int64s,
    ends: Int64s,
    text: Int8s,
    table: Int64s,
    mask: int,
    null: int,
    unseen: int,
    out: Doubles,
) -> None:
    validity, first = source[VALIDITY], source[OFFSET] + start
    readable = _text_offset(source, source[OFFSET] + source[LENGTH])
    for row in range(rows):
        if validity and not _bit(validity, first + row):
            out[row] = null
            continue
        begin = _text_offset(source, first + row)
        size = _text_offset(source, first + row + 1) - begin
        while size and Int8s(source[TEXT])[begin] == _SPACE:
            begin, size = begin + 1, size - 1
        key = Int8s(source[TEXT]) + begin
        while size and key[size - 1] == _SPACE:
            size -= 1
        slot = _find(key, size, readable - begin, table, mask, ends, text)
        out[row] = slot[_CODE] if slot[_SIZE] else unseen


def _bit(address: int, index: int) -> int:
    return Int8s(address)[index >> 3] >> (index & 7) & 1


def _text_offset(source: Int64s, index: int) -> int:
    if source[FORMAT] == Format.string:
        return Int32s(source[DATA])[index]
    return Int64s(source[DATA])[index]


def _word(text: Int8s, size: int, readable: int) -> int:
    """Up to eight bytes of a string, in one load unless that would leave its buffer."""
    half = 4 * max(min(size, 8), 0)
    if readable >= 8:
        return Int64s(text)[0] & ((1 << half << half) - 1)
    word = 0
    for place in range(size):
        word |= (text[place] & 255) << 8 * place
    return word


def _find(
    key: Int8s, size: int, readable: int, table: Int64s, mask: int, ends: Int64s, text: Int8s
) -> Int64s:
    """The slot that holds the key, or the empty one where it would go."""
    head, neck = _word(key, size, readable), _word(key + 8, size - 8, readable - 8)
    mixed = head * GOLDEN + neck
    for place in range(16, size, 8):
        mixed = (mixed ^ mixed >> 32) * GOLDEN + Int64s(key + min(place, size - 8))[0]
    position = (mixed ^ mixed >> 32) * GOLDEN >> 32
    while True:
        slot = table + (position & mask) * LEVEL_WORDS
        different = (slot[_HEAD] ^ head) | (slot[_NECK] ^ neck) | (slot[_SIZE] ^ size + 1)
        for place in range(16, 0 if different else size, 8):
            at = min(place, size - 8)
            different |= Int64s(key + at)[0] ^ Int64s(text + ends[slot[_CODE]] + at)[0]
        if not different or not slot[_SIZE]:
            return slot
        position += 1
