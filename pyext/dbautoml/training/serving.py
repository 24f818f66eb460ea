"""In what form a candidate would be served, and so what it costs to score and to export."""

from collections.abc import Sequence
from dataclasses import dataclass

from dbautoml.options import FitOptions
from dbautoml.training import algorithms
from dbautoml.training.blending import Price
from dbautoml.training.candidates import BASELINE, Candidate, Stop
from dbautoml.training.data.splits import Fold, Splits
from dbautoml.training.learner import Algorithm

# At a budget of 30 s, a member that takes 10 microseconds a row must cut the loss by 0.4%. Whoever
# waits longer for a fit values accuracy more.
_PRICE_AT_30_SECONDS = 4e-4
# Reading a row's columns, before any member.
_LIMIT_SHARE = 0.75
# Below this share of the baseline's loss, labels have little noise and every row teaches.
_NOISELESS = 0.2
_MOST_REFITS = 4
_USUAL_REFITS = 2

_EXPORT_SECONDS = 0.2
_EXPORT_SECONDS_PER_NODE = 2e-6
_EXPORT_SECONDS_PER_COLUMN = 6e-4


@dataclass(frozen=True)
class Serving:
    splits: Splits
    per_microsecond: float
    most: float | None
    budget: float
    baseline_loss: float

    @classmethod
    def of(
        cls, splits: Splits, options: FitOptions, budget: float, baseline_loss: float
    ) -> "Serving":
        most = None if options.max_latency_us is None else options.max_latency_us * _LIMIT_SHARE
        price = _PRICE_AT_30_SECONDS * min(30 / budget, 1.0) ** 0.7
        return cls(splits, price if most is None else price / 10, most, budget, baseline_loss)

    @property
    def most_for_one(self) -> float | None:
        return None if self.most is None else 0.8 * self.most

    def price(self) -> Price:
        """By the form that each candidate is expected to end in."""
        return Price(self.per_microsecond, self._expected_latency, self.most or float("inf"))

    def final_price(self) -> Price:
        """By the form that each candidate has."""
        return Price(self.per_microsecond, served_latency, self.most or float("inf"))

    def needs_refit(self, candidate: Candidate) -> bool:
        """Whether its folds' models are too slow to serve, or have missed too many rows."""
        if candidate.name == BASELINE:
            return False
        if self.splits.holdout:
            # The latest rows are the ones that must not be missing.
            is_cheap = candidate.config.rows is None and candidate.seconds < 0.1 * self.budget
            return self.splits.times is not None or is_cheap
        latency, gain = candidate.bag.latency, algorithm_of(candidate).bagging_gain
        too_slow = self.most is not None and latency > self.most / 2
        return too_slow or latency * self.per_microsecond >= gain

    def keeps_folds(self, candidate: Candidate) -> bool:
        """Whether its folds' models are served even where there is time to replace them."""
        if candidate.name == BASELINE or self.needs_refit(candidate):
            return candidate.name == BASELINE
        if self.splits.holdout or self.most is not None or candidate.config.rows is not None:
            return True
        is_noisy = candidate.loss > _NOISELESS * self.baseline_loss
        return is_noisy and algorithm_of(candidate).prefers_folds

    def refits(self, candidate: Candidate, weight: float) -> list[Stop]:
        """The models of all the rows that are worth their scoring time, each with its own seed."""
        if self.keeps_folds(candidate):
            return []
        gain = 0.0 if self.most else weight**0.5 * algorithm_of(candidate).bagging_gain
        cost = self.per_microsecond * candidate.bag.latency / candidate.bag.count
        count = 1 + sum(gain / (have * (have + 1)) > cost for have in range(1, _MOST_REFITS))
        steps = round((1 + max(stop.step for stop in candidate.folds)) * self._growth(candidate))
        effort = min(stop.effort for stop in candidate.folds)
        return [Stop(Fold(seed, None), steps - 1, effort) for seed in range(count)]

    def refit_seconds(self, candidate: Candidate) -> float:
        return 0.1 + 1.3 * self._refit_size(candidate) * candidate.seconds / len(
            self.splits.folds()
        )

    def export_seconds(self, members: Sequence[Candidate], columns: int) -> float:
        nodes = sum(each.bag.nodes * self._expected_size(each) for each in members)
        seconds = _EXPORT_SECONDS + _EXPORT_SECONDS_PER_NODE * nodes
        seconds += _EXPORT_SECONDS_PER_COLUMN * columns
        # Measuring loads the compiled scorer, and a miss means a second export.
        return seconds if self.most is None else 2 * seconds + 1.5

    def _growth(self, candidate: Candidate) -> float:
        """How many more steps than a fold's a model of all the rows takes."""
        grows = algorithm_of(candidate).boosts and candidate.config.rows is None and not self.most
        return len(self.splits.target) / self.splits.train_size if grows else 1.0

    def _refit_size(self, candidate: Candidate) -> float:
        return algorithm_of(candidate).refit_size * self._growth(candidate)

    def _expected_size(self, candidate: Candidate) -> float:
        if self.keeps_folds(candidate):
            return 1.0
        models = 1.2 if self.needs_refit(candidate) else _USUAL_REFITS
        return min(1.0, models / candidate.bag.count) * self._refit_size(candidate)

    def _expected_latency(self, candidate: Candidate) -> float:
        return candidate.bag.latency * self._expected_size(candidate)


def served_latency(candidate: Candidate) -> float:
    return candidate.bag.latency


def algorithm_of(candidate: Candidate) -> Algorithm:
    return algorithms.load(candidate.config.algorithm)
