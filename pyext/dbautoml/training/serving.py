"""In what form a candidate would be served, and so what it costs to score and to export."""

from collections.abc import Sequence
from dataclasses import dataclass

from dbautoml.options import FitOptions
from dbautoml.training import algorithms
from dbautoml.training.blending import Blend, Price
from dbautoml.training.candidates import BASELINE, Candidate
from dbautoml.training.data.splits import Splits

# At a budget of 30 s, a member that takes 10 microseconds a row must cut the loss by 0.4%. Whoever
# waits longer for a fit values accuracy more.
_PRICE_AT_30_SECONDS = 4e-4
# Reading a row's columns, before any member.
_LIMIT_SHARE = 0.75

_EXPORT_SECONDS = 0.2
_EXPORT_SECONDS_PER_NODE = 2e-6
_EXPORT_SECONDS_PER_COLUMN = 6e-4


@dataclass(frozen=True)
class Serving:
    splits: Splits
    per_microsecond: float
    most: float | None
    budget: float

    @classmethod
    def of(cls, splits: Splits, options: FitOptions, budget: float) -> "Serving":
        most = None if options.max_latency_us is None else options.max_latency_us * _LIMIT_SHARE
        price = _PRICE_AT_30_SECONDS * min(30 / budget, 1.0) ** 0.7
        return cls(splits, price if most is None else price / 10, most, budget)

    @property
    def most_for_one(self) -> float | None:
        return None if self.most is None else 0.8 * self.most

    def price(self) -> Price:
        """By the form that each candidate is expected to end in."""
        return Price(self.per_microsecond, self._expected_latency, self.most or float("inf"))

    def final_price(self) -> Price:
        """By the form that each candidate has."""
        return Price(self.per_microsecond, served_latency, self.most or float("inf"))

    def wants_refit(self, candidate: Candidate) -> bool:
        """Whether one model of all the rows should replace the folds' models."""
        if candidate.name == BASELINE:
            return False
        if self.splits.holdout:
            # The latest rows are the ones that must not be missing.
            is_cheap = candidate.config.rows is None and candidate.seconds < 0.1 * self.budget
            return self.splits.times is not None or is_cheap
        too_slow = self.most is not None and candidate.bag.latency > self.most / 2
        return too_slow or candidate.bag.latency * self.per_microsecond >= bagging_gain(candidate)

    def refit_seconds(self, candidate: Candidate) -> float:
        return 0.1 + 1.3 * _refit_size(candidate) * candidate.seconds / len(self.splits.folds())

    def finishing_seconds(self, blend: Blend, workers: int) -> float:
        """To refit the members that want it."""
        refits = [self.refit_seconds(each) for each in blend.members if self.wants_refit(each)]
        return max([sum(refits) / workers, *refits])

    def export_seconds(self, members: Sequence[Candidate], columns: int) -> float:
        nodes = sum(each.bag.nodes * self._expected_size(each) for each in members)
        seconds = _EXPORT_SECONDS + _EXPORT_SECONDS_PER_NODE * nodes
        seconds += _EXPORT_SECONDS_PER_COLUMN * columns
        # Measuring loads the compiled scorer, and a miss means a second export.
        return seconds if self.most is None else 2 * seconds + 1.5

    def _expected_size(self, candidate: Candidate) -> float:
        if not self.wants_refit(candidate):
            return 1.0
        return min(1.0, 1.2 / candidate.bag.count) * _refit_size(candidate)

    def _expected_latency(self, candidate: Candidate) -> float:
        return candidate.bag.latency * self._expected_size(candidate)


def served_latency(candidate: Candidate) -> float:
    return candidate.bag.latency


def _refit_size(candidate: Candidate) -> float:
    return algorithms.load(candidate.config.algorithm).refit_size


def bagging_gain(candidate: Candidate) -> float:
    return algorithms.load(candidate.config.algorithm).bagging_gain
