"""Matrices with one row for each row of the tile: networks, kernels and neighbours.

BLAS would bring threads of its own, and round a row differently in a different batch.
"""

import math

from dbautoml.scoring.native.kernels.tiles import SLOT
from dbautoml.scoring.native.primitives import (
    Doubles,
    Int32s,
    Lanes8,
    Vector,
    at_least,
    count_true,
    equal,
    multiply_add,
    raise_exponent,
    square_root,
    store,
    store_strided,
    where,
)
from dbautoml.scoring.structure import LAPLACE_FLOOR

CENTER, SCALE, LOW, HIGH, SOFTNESS, MISSING, SCALING_WORDS = range(7)

_ROUNDER = 1.5 * 2**52  # Adding it leaves the nearest whole number in the lowest bits.
_LOG2_E, _LN_2 = math.log2(math.e), math.log(2)


def scale_features(
    rows: int,
    count: int,
    numbers: Int32s,
    scalings: Doubles,
    features: Doubles,
    out: Doubles,
    stride: int,
) -> None:
    # Strips of rows keep the lines that are being filled in the nearest cache.
    for strip in range(0, rows, 64):
        for entry in range(count):
            values, scaling = features + numbers[entry] * SLOT, scalings + entry * SCALING_WORDS
            center, scale, softness = scaling[CENTER], scaling[SCALE], scaling[SOFTNESS]
            low, high, missing = Lanes8(scaling[LOW]), Lanes8(scaling[HIGH]), scaling[MISSING]
            for row in range(strip, min(strip + 64, rows), 8):
                z = (Lanes8(values + row) - center) * scale
                z = where(z > high, high, at_least(z, low))
                if softness:
                    z = z / square_root(z * z * softness + 1.0)
                store_strided(out + row * stride + entry, stride, where(equal(z, z), z, missing))


def clear(rows: int, out: Doubles, stride: int) -> None:
    for at in range(0, rows * stride, 8):
        store(out + at, Lanes8(0.0))


def embed(rows: int, codes: Doubles, table: Doubles, size: int, out: Doubles, stride: int) -> None:
    for row in range(rows):
        for lane in range(0, size, 8):
            store(out + row * stride + lane, Lanes8(table + int(codes[row]) * size + lane))


def multiply(
    rows: int,
    x: Doubles,
    x_stride: int,
    inputs: int,
    panels: Doubles,
    outputs: int,
    accumulate: int,
    least: float,
    out: Doubles,
    stride: int,
) -> None:
    """`max(bias + x @ weights, least)`. A panel is eight outputs' bias, then their weights."""
    floor = Lanes8(least)
    for lane in range(0, outputs, 8):
        panel = panels + lane * (inputs + 1)
        for row in range(0, rows, 4):
            x0, y0 = x + row * x_stride, out + row * stride + lane
            x1, x2, x3 = x0 + x_stride, x0 + 2 * x_stride, x0 + 3 * x_stride
            y1, y2, y3 = y0 + stride, y0 + 2 * stride, y0 + 3 * stride
            a = b = c = d = Lanes8(panel)
            if accumulate:
                a, b, c, d = a + Lanes8(y0), b + Lanes8(y1), c + Lanes8(y2), d + Lanes8(y3)
            for entry in range(inputs):
                weights = Lanes8(panel + 8 * entry + 8)
                a, b = multiply_add(weights, x0[entry], a), multiply_add(weights, x1[entry], b)
                c, d = multiply_add(weights, x2[entry], c), multiply_add(weights, x3[entry], d)
            store(y0, at_least(a, floor))
            store(y1, at_least(b, floor))
            store(y2, at_least(c, floor))
            store(y3, at_least(d, floor))


def append_norms(rows: int, x: Doubles, stride: int, size: int) -> None:
    """Adds each row's squared length as one more entry, so that one product gives distances."""
    for row in range(rows):
        entries, norm = x + row * stride, 0.0
        for entry in range(size):
            norm += entries[entry] * entries[entry]
        entries[size] = norm


def similarities(
    rows: int, distances: Doubles, stride: int, count: int, gamma: float, laplace: int
) -> None:
    for row in range(rows):
        for lane in range(0, count, 8):
            at = distances + row * stride + lane
            x = Lanes8(at) * gamma
            store(at, _exp_of_minus(square_root(x + LAPLACE_FLOOR) if laplace else x))


def keep_nearest(
    rows: int,
    distances: Doubles,
    stride: int,
    first: int,
    count: int,
    k: int,
    nearest: Doubles,
    which: Int32s,
) -> None:
    """Merges points from `first` on into each row's k + 1 nearest, which are kept in order."""
    for row in range(rows):
        best, points = nearest + row * (k + 1), which + row * (k + 1)
        for rank in range(0 if first else k + 1):
            best[rank], points[rank] = math.inf, 0
        own = distances + row * stride
        for lane in range(0, count, 8):
            if not count_true(Lanes8(own + lane) < best[k]):
                continue
            for point in range(lane, min(lane + 8, count)):
                distance, rank = own[point], k
                if distance < best[k]:
                    while rank and best[rank - 1] > distance:
                        best[rank], points[rank] = best[rank - 1], points[rank - 1]
                        rank -= 1
                    best[rank], points[rank] = distance, first + point


def add_votes(
    rows: int,
    k: int,
    nearest: Doubles,
    which: Int32s,
    softening: float,
    mass: Doubles,
    targets: Doubles,
    prior: Doubles,
    prior_weight: float,
    width: int,
    out: Doubles,
    stride: int,
) -> None:
    for row in range(rows):
        weights, points = nearest + row * (k + 1), which + row * (k + 1)
        edge, total = 1 / (weights[k] + softening), prior_weight
        for rank in range(k):
            weights[rank] = mass[points[rank]] * (1 / (weights[rank] + softening) - edge)
            total += weights[rank]
        for output in range(width):
            vote = prior[output] * prior_weight
            for rank in range(k):
                vote += weights[rank] * targets[points[rank] * width + output]
            out[row * stride + output] += vote / total


def _exp_of_minus(x: Vector) -> Vector:
    """Within 1e-13, for x of at least zero. The C library's exp takes one number at a time."""
    x = where(x > 600.0, Lanes8(600.0), x)
    powers = multiply_add(x, -_LOG2_E, _ROUNDER)
    rest = multiply_add(powers - _ROUNDER, _LN_2, x)
    series = multiply_add(rest, -1 / 39_916_800, 1 / 3_628_800)
    series = multiply_add(multiply_add(series, rest, -1 / 362_880), rest, 1 / 40_320)
    series = multiply_add(multiply_add(series, rest, -1 / 5040), rest, 1 / 720)
    series = multiply_add(multiply_add(series, rest, -1 / 120), rest, 1 / 24)
    series = multiply_add(multiply_add(series, rest, -1 / 6), rest, 1 / 2)
    series = multiply_add(multiply_add(series, rest, -1.0), rest, 1.0)
    result: Vector = raise_exponent(series, powers)
    return result
