"""Greedy ensemble selection that charges members for their scoring time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dbautoml.scoring.model import Floats
from dbautoml.training.calibration import Calibration, fit_temperature
from dbautoml.training.candidates import BASELINE, Candidate
from dbautoml.training.data.target import Rows, Target
from dbautoml.training.losses import AnyFloats, mean_loss, mean_losses

_ROUNDS = 20
_FEWEST_TO_HALVE = 40
_NOISY_ROWS = 5_000
_LEAST_WEIGHT = 0.05
_SHORTLIST = 24
_MOST_CELLS = 40_000


@dataclass(frozen=True)
class Price:
    """What scoring time costs."""

    # The share of the loss that one microsecond a row must save.
    per_microsecond: float
    latency: Callable[[Candidate], float]
    most: float = float("inf")


@dataclass(frozen=True)
class Blend:
    members: tuple[Candidate, ...]
    weights: Floats
    loss: float  # on the rows that chose it, so flattered

    def weight_of(self, candidate: Candidate) -> float:
        return (
            float(self.weights[self.members.index(candidate)]) if candidate in self.members else 0
        )

    def with_bases(self) -> tuple[Candidate, ...]:
        """The members, after those that a stack among them reads."""
        bases = max((member.bases for member in self.members), key=len)
        return tuple(dict.fromkeys(bases + self.members))

    def scores(self, rows: Rows | slice = slice(None)) -> Floats:
        pairs = zip(self.members, self.weights, strict=True)
        return np.asarray(sum(weight * member.scores[rows] for member, weight in pairs), np.float64)

    def calibration(self, target: Target, rows: Rows | slice = slice(None)) -> Calibration:
        """Averaging softens probabilities; a last slope restores their edge."""
        if target.classes and [member.name for member in self.members] != [BASELINE]:
            rows = _thinned(np.arange(len(target))[rows], target)
            return fit_temperature(target.take(rows), self.scores(rows))
        return Calibration(
            1.0, np.zeros(target.width), "logistic" if target.classes else "identity"
        )


def choose_blend(
    target: Target, candidates: Sequence[Candidate], price: Price, rows: Rows | None = None
) -> Blend:
    """Adds, again and again, the candidate that lowers the charged loss most.

    `target` is that of the validated rows, and `rows` are those among them that may steer.
    """
    rows = _thinned(np.arange(len(target)) if rows is None else rows, target)
    allowed = [each for each in candidates if price.latency(each) <= price.most]
    if not len(rows):
        return Blend((allowed[0],), np.ones(1), 0.0)
    target = target.take(rows)
    scores = np.stack([each.scores[rows] for each in allowed], dtype=_precision(target))
    listed = _shortlist(allowed, mean_losses(target, scores))
    latencies = np.array([price.latency(allowed[at]) for at in listed])
    scores = scores[listed]
    if _is_noisy(target) and price.most == np.inf:
        weights = _bagged_greedy(target, scores, latencies, price)
    else:
        weights = _greedy(target, scores, latencies, price, _ROUNDS, mean_losses)
    members = tuple(allowed[at] for at in listed[weights > 0])
    return Blend(members, weights[weights > 0], mean_loss(target, np.tensordot(weights, scores, 1)))


def _is_noisy(target: Target) -> bool:
    """Between two classes, the rarer one's rows decide how much is known."""
    rows = (
        2 * np.bincount(target.labels, minlength=2).min()
        if target.task == "binary"
        else len(target)
    )
    return bool(len(target) >= _FEWEST_TO_HALVE and 0 < rows < _NOISY_ROWS)


def _bagged_greedy(target: Target, scores: AnyFloats, latencies: Floats, price: Price) -> Floats:
    """On few rows one selection chases noise. Its mean with one on each half chases less.

    Log loss hardly sees the order of unlikely rows, so where AUC is the goal, the halves go by it.
    """
    losses_of = _misordered_pairs if target.metric.name == "auc" else mean_losses
    weights = _greedy(target, scores, latencies, price, _ROUNDS, mean_losses)
    order = np.random.default_rng(0).permutation(len(target))
    order = order[np.argsort(target.labels[order], kind="stable")] if target.classes else order
    for half in (order[::2], order[1::2]):
        half = np.random.default_rng(0).permutation(half)
        weights += (
            _greedy(target.take(half), scores[:, half], latencies, price, _ROUNDS // 2, losses_of)
            / 2
        )
    weights /= 2
    # A member must weigh more to be kept, the slower it is to score.
    least = np.maximum(_LEAST_WEIGHT, np.sqrt(5 * price.per_microsecond * latencies))
    weights[weights < np.minimum(least, weights.max())] = 0
    return np.asarray(weights / weights.sum())


def _greedy(
    target: Target,
    scores: AnyFloats,
    latencies: Floats,
    price: Price,
    rounds: int,
    losses_of: Callable[[Target, AnyFloats], AnyFloats],
) -> Floats:
    counts, total = np.zeros(len(scores)), np.zeros_like(scores[0])
    # Near-perfect classifiers differ by large shares of a loss that no longer matters.
    slack = 0.01 if target.classes else 0.0
    best = (np.inf, counts)
    for size in range(1, rounds + 1):
        losses = losses_of(target, (scores + total) * (1 / size))
        latency = latencies @ (counts > 0) + latencies * (counts == 0)
        charged = (losses + slack) * (1 + price.per_microsecond * latency)
        pick = int(np.argmin(np.where(latency <= price.most, charged, np.inf)))
        counts[pick] += 1
        total += scores[pick]
        if charged[pick] < best[0]:
            best = (charged[pick], counts / size)
    return best[1]


def _misordered_pairs(target: Target, scores: AnyFloats) -> AnyFloats:
    """1 - AUC, for many scores at once. The rows are shuffled, so that ties fall by chance."""
    order = np.argsort(scores[..., 0])
    positive = target.weight * target.values
    negative = target.weight - positive
    pairs = (negative[order] * positive[order].cumsum(axis=-1)).sum(axis=-1)
    return np.asarray(pairs / (positive.sum() * negative.sum() or 1.0))


def _shortlist(candidates: Sequence[Candidate], losses: AnyFloats) -> Rows:
    """The best of each algorithm, then the second best of each, with the leaders going deeper."""
    order, seen = np.argsort(losses, kind="stable"), dict[str, int]()
    places = np.zeros(len(order))
    for overall, at in enumerate(order):
        algorithm = candidates[at].config.algorithm
        seen[algorithm] = seen.get(algorithm, -1) + 1
        places[at] = seen[algorithm] * (1 + list(seen).index(algorithm) / 2) + overall * 1e-3
    return np.argsort(places)[:_SHORTLIST]


def _precision(target: Target) -> type[np.floating]:
    # A number may be huge beside its own spread, as epoch seconds are.
    return np.float32 if target.classes else np.float64


def _thinned(rows: Rows, target: Target) -> Rows:
    return rows[:: len(rows) * target.width // _MOST_CELLS + 1]
