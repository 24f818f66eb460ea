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


def log_softmax(rows: int, x: Doubles, stride: int, width: int) -> None:
    for row in range(rows):
        own, largest, total = x + row * stride, -math.inf, 0.0
        for output in range(width):
            largest = max(largest, own[output])
        for output in range(width):
            total += math.exp(own[output] - largest)
        total = math.log(total)
        for output in range(width):
            own[output] = own[output] - largest - total


def sigmoid(rows: int, x: Doubles, stride: int, width: int) -> None:
    for output in range(width):
        for row in range(rows):
            x[row * stride + output] = 1 / (1 + math.exp(-x[row * stride + output]))


def clip(rows: int, x: Doubles, stride: int, width: int, low: float, high: float) -> None:
    for output in range(width):
        for row in range(rows):
            x[row * stride + output] = min(max(x[row * stride + output], low), high)


def log_odds(rows: int, x: Doubles, stride: int, width: int, exclusive: int) -> None:
    """The logs of the probabilities of exclusive classes, or else each one's logit."""
    for output in range(width):
        for row in range(rows):
            p = x[row * stride + output]
            x[row * stride + output] = math.log(p if exclusive else p / (1 - p))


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
        if binary:
            positive = 1 / (1 + math.exp(-x[row * stride]))
            out[0], out[1] = 1 - positive, positive
        else:
            for output in range(width):
                out[output] = x[row * stride + output]
