"""Features from other features."""

import math

import numpy as np

from dbautoml.scoring.calendar import date_part
from dbautoml.scoring.native.kernels.inputs import GOLDEN
from dbautoml.scoring.native.primitives import Doubles, Int32s, Int64s

OPERATORS = "-+*/"


def index_keys(count: int, keys: Doubles, table: Int32s, mask: int) -> None:
    """Fills a hash table, whose slots all held `count`, with the keys' positions."""
    for code in range(count):
        table[_probe(keys + code, count, keys, table, mask)] = code


def number_codes(
    rows: int, source: Doubles, count: int, keys: Doubles, table: Int32s, mask: int, out: Doubles
) -> None:
    for row in range(rows):
        out[row] = source[row] + 0.0  # Minus zero has other bits than zero.
        out[row] = table[_probe(out + row, count, keys, table, mask)]


def _probe(key: Doubles, count: int, keys: Doubles, table: Int32s, mask: int) -> int:
    bits = Int64s(key)[0]
    position = (bits ^ bits >> 32) * GOLDEN >> 32 & mask
    while table[position] != count and keys[table[position]] != key[0]:
        position = position + 1 & mask
    return position


def pair(rows: int, left: Doubles, right: Doubles, stride: float, out: Doubles) -> None:
    for row in range(rows):
        out[row] = left[row] * stride + right[row]


def lookup(rows: int, codes: Doubles, values: Doubles, out: Doubles) -> None:
    for row in range(rows):
        out[row] = values[int(codes[row])]


def part_of_date(rows: int, seconds: Doubles, part: int, out: Doubles) -> None:
    for row in range(rows):
        out[row] = date_part(seconds[row], part, np.floor)


def arithmetic(rows: int, operator: int, left: Doubles, right: Doubles, out: Doubles) -> None:
    for row in range(rows):
        a, b = left[row], right[row]
        x = (a - b if operator == 0 else a + b) if operator < 2 else a * b
        x = a / b if operator == 3 else x
        out[row] = x if abs(x) < math.inf else math.nan


def signed_log(rows: int, source: Doubles, scale: float, out: Doubles) -> None:
    for row in range(rows):
        out[row] = math.copysign(math.log(1 + abs(source[row]) * scale), source[row])


def copy_column(rows: int, matrix: Doubles, stride: int, out: Doubles) -> None:
    for row in range(rows):
        out[row] = matrix[row * stride]
