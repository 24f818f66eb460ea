"""Links, the blend and the result. All but the last work in place on (rows, width)."""

import math

from dbautoml.scoring.native.primitives import Doubles, Int64s
from dbautoml.scoring.structure import EXP_LIMIT


def rescale(rows: int, x: Doubles, stride: int, width: int, scale: float, offset: Doubles) -> None:
    for output in range(width):
        for row in range(rows):
            x[row * stride + output] = x[row * stride + output] * scale + offset[output]


def exp_link(rows: int, x: Doubles, stride: int, width: int, shift: float) -> None:
    for output in range(width):
        for row in range(rows):
            x[row * stride + output] = math.exp(min(x[row * stride + output], EXP_LIMIT)) - shift


def logistic_link(rows: int, x: Doubles, stride: int, width: int) -> None:
    for row in range(rows):
        own = x + row * stride
        if width == 1:
            own[0] = 1 / (1 + math.exp(-own[0]))
            continue
        largest, total = -math.inf, 0.0
        for output in range(width):
            largest = max(largest, own[output])
        for output in range(width):
            own[output] = math.exp(own[output] - largest)
            total += own[output]
        for output in range(width):
            own[output] /= total


def to_blend_scale(
    rows: int, x: Doubles, stride: int, width: int, low: float, high: float, classifier: int
) -> None:
    for output in range(width):
        for row in range(rows):
            value = min(max(x[row * stride + output], low), high)
            if classifier:
                value = math.log(value / (1 - value) if width == 1 else value)
            x[row * stride + output] = value


def add_weighted(
    rows: int, x: Doubles, stride: int, width: int, weight: float, total: Doubles
) -> None:
    for output in range(width):
        for row in range(rows):
            total[row * stride + output] += weight * x[row * stride + output]


def write_result(
    start: int, rows: int, x: Doubles, stride: int, width: int, binary: int, address: Int64s
) -> None:
    for row in range(rows):
        out = Doubles(address[0]) + (start + row) * (width + binary)
        out[0] = 1 - x[row * stride]
        for output in range(width):
            out[binary + output] = x[row * stride + output]
