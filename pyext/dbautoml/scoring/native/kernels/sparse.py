"""Products with vectors that are mostly zeros: codes, ramps, and what a ReLU lets through.

Such a vector is a list of terms, each a row of a table and a weight. In a matrix of terms, a row
holds its count, a spare word, and then the terms' rows and weights in pairs.
"""

import math

from dbautoml.scoring.native.primitives import (
    Doubles,
    Int32s,
    Int64s,
    Lanes8,
    at_least,
    multiply_add,
    store,
)

WIDE_PANEL = 32


def count_terms(rows: int, count: int, terms: Doubles, stride: int) -> None:
    for row in range(rows):
        Int64s(terms)[row * stride] = count


def code_terms(rows: int, codes: Doubles, first: int, terms: Doubles, stride: int) -> None:
    for row in range(rows):
        term = terms + row * stride
        Int64s(term)[0], term[1] = first + int(codes[row]), 1.0


def curve_terms(
    rows: int,
    values: Doubles,
    ranks: Int32s,
    count: int,
    knots: Doubles,
    first: int,
    terms: Doubles,
    stride: int,
) -> None:
    """Two terms, which interpolate between knots. The row after the knots' is for NaN."""
    for row in range(rows):
        below = min(max(ranks[row] - 1, 0), count - 2)
        share = (values[row] - knots[below]) / (knots[below + 1] - knots[below])
        missing = math.isnan(share)
        share = 1.0 if missing else min(max(share, 0.0), 1.0)
        term, at = terms + row * stride, first + (count - 1 if missing else below)
        Int64s(term)[0], term[1] = at, 1 - share
        Int64s(term)[2], term[3] = at + 1, share


def positive_terms(
    rows: int, x: Doubles, x_stride: int, size: int, terms: Doubles, stride: int
) -> None:
    for row in range(rows):
        own, entries, at = terms + row * stride, Int64s(x + row * x_stride), 2
        for entry in range(size):
            # A positive double is a positive integer too, and integers have more ports.
            bits = entries[entry]
            Int64s(own)[at], Int64s(own)[at + 1] = entry, bits
            at += 2 * (bits > 0)
        Int64s(own)[0] = (at >> 1) - 1


def add_terms(
    rows: int,
    terms: Doubles,
    terms_stride: int,
    height: int,
    panels: Doubles,
    outputs: int,
    least: float,
    out: Doubles,
    stride: int,
) -> None:
    """`max(out + terms @ table, least)`. The table is wide panels and then narrow ones."""
    floor, wide = Lanes8(least), outputs & -WIDE_PANEL
    for lane in range(0, wide, WIDE_PANEL):
        panel = panels + lane * height
        for row in range(rows):
            term, y = terms + row * terms_stride, out + row * stride + lane
            a, b, c, d = Lanes8(y), Lanes8(y + 8), Lanes8(y + 16), Lanes8(y + 24)
            for _ in range(Int64s(term)[0]):
                term = term + 2
                own, weight = panel + Int64s(term)[0] * WIDE_PANEL, Lanes8(term[1])
                a, b = (
                    multiply_add(weight, Lanes8(own), a),
                    multiply_add(weight, Lanes8(own + 8), b),
                )
                c = multiply_add(weight, Lanes8(own + 16), c)
                d = multiply_add(weight, Lanes8(own + 24), d)
            store(y, at_least(a, floor))
            store(y + 8, at_least(b, floor))
            store(y + 16, at_least(c, floor))
            store(y + 24, at_least(d, floor))
    for lane in range(wide, outputs, 8):
        panel = panels + lane * height
        for row in range(rows):
            term, y = terms + row * terms_stride, out + row * stride + lane
            a = Lanes8(y)
            for _ in range(Int64s(term)[0]):
                term = term + 2
                a = multiply_add(Lanes8(panel + Int64s(term)[0] * 8), term[1], a)
            store(y, at_least(a, floor))
