"""Which signals a kind of learner is given, and how they are scaled for the dense ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from dbautoml.scoring.model import Dense, Embedding
from dbautoml.training.data.dataset import Signal
from dbautoml.training.data.signals import MOST_FLAGS

View = Literal["bins", "dense"]

# plain: no encoding that uses the target. encoded: target and count encodings of categories.
# rich: those, and the constructed interactions.
INPUTS = ("plain", "encoded", "rich")
SCALINGS = ("standard", "robust", "log")

_SOFTNESS = 1 / 9
_MOST_RAMPS = 500


def choose_signals(signals: Sequence[Signal], view: View, inputs: str) -> list[Signal]:
    return [signal for signal in signals if _is_given(signal, view, inputs)]


def _is_given(signal: Signal, view: View, inputs: str) -> bool:
    if signal.role in ("stack", "text", "word"):
        return signal.role != "word" or view == "bins"
    if signal.constructed:
        return inputs == "rich"
    many_levels = signal.levels > MOST_FLAGS + 1
    if signal.role == "flag":
        return view == "bins" and inputs == "plain"
    if signal.role == "code":
        return view == "dense" or inputs != "plain" or many_levels or signal.levels <= 3
    if signal.role in ("count", "target"):
        return inputs != "plain" and (view == "bins" or many_levels)
    return True


@dataclass(frozen=True)
class Scaling:
    kind: str = "robust"
    # Piecewise-linear steps between a number's quantiles, which let a line bend.
    ramps: int = 0
    # A category's commonest levels each get an entry.
    levels: int = 24
    # Standard scores are cut off here, so that one absurd value cannot decide a prediction.
    limit: float = 30.0


class _Entry(NamedTuple):
    feature: int
    center: float
    scale: float
    limit: float
    softness: float = 0.0
    missing: float = 0.0


def dense_inputs(signals: Sequence[Signal], scaling: Scaling) -> Dense:
    numbers = [signal for signal in signals if signal.role != "code"]
    bendable = sum(signal.role == "number" for signal in numbers)
    ramps = min(scaling.ramps, _MOST_RAMPS // max(bendable, 1))
    entries = [entry for signal in numbers for entry in _entries(signal, scaling, ramps)]
    feature, center, scale, limit, softness, missing = np.array(entries).reshape(-1, 6).T.copy()
    embeddings = tuple(
        Embedding(signal.feature, _one_hot(signal.levels, scaling.levels))
        for signal in signals
        if signal.role == "code"
    )
    numbered = feature.astype(np.int32)
    return Dense(numbered, center, scale, -limit, limit, softness, missing, embeddings)


def _entries(signal: Signal, scaling: Scaling, ramps: int) -> Iterator[_Entry]:
    scaled = (signal.tamed or signal) if scaling.kind == "log" else signal
    summary = scaled.summary
    low, median, high = summary.quantiles[[5, 16, 27]]
    if scaling.kind == "standard" or signal.role in ("stack", "text"):
        yield _Entry(scaled.feature, summary.mean, 1 / summary.deviation, scaling.limit)
    else:
        spread = max((high - low) / 2, summary.deviation / 3) if high > low else summary.deviation
        yield _Entry(scaled.feature, median, 1 / spread, 1e6, _SOFTNESS)
    if summary.has_missing:
        yield _Entry(scaled.feature, median, 0.0, 0.0, missing=1.0)
    if ramps > 1 and signal.role == "number" and len(signal.edges) > 3:
        knots = np.unique(signal.summary.quantiles[np.linspace(0, 32, ramps + 1).astype(np.intp)])
        for start, end in pairwise(knots):
            # A missing value sits where the median would.
            at_median = 0.5 if end <= signal.summary.quantiles[16] else -0.5
            yield _Entry(signal.feature, (start + end) / 2, 1 / (end - start), 0.5, 0, at_median)


def _one_hot(codes: int, most: int) -> np.ndarray:
    if codes == 3:  # two levels need one entry, and the unseen level lies between them
        return np.array([[-0.7], [0.7], [0.0]])
    return np.eye(codes, min(codes - 1, most))
