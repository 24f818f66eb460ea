"""The metrics of sets of labels that are no means over rows, and every metric's baseline."""

from collections import Counter

import numpy as np

from dbautoml.metrics import REPORTED, Outcomes, label_f1
from dbautoml.scoring.model import Floats

# Baselines come from the rows up to this many labels in distinct sets, in all.
_MOST_CELLS = 2_000_000
_LARGEST_GUESS = 30


class SetTally:
    def __init__(self) -> None:
        # Each label's hits, and its actual and predicted rows added together.
        self._counts: Floats = np.zeros((2, 0))
        self._sets: Counter[bytes] = Counter()

    def add(self, outcomes: Outcomes, weights: Floats) -> None:
        actual, predicted = outcomes.actual > 0, np.asarray(outcomes.predicted)
        self._counts = np.pad(self._counts, [(0, 0), (0, actual.shape[1] - self._counts.shape[1])])
        self._counts += [weights @ (actual & predicted), weights @ (1.0 * actual + predicted)]
        if len(self._sets) * actual.shape[1] < _MOST_CELLS:
            for row, weight in zip(actual, weights.tolist(), strict=True):
                self._sets[row.tobytes().rstrip(b"\0")] += weight

    def values(self) -> dict[str, float]:
        hits, chances = self._counts
        return {
            "micro_f1": label_f1(hits, chances, False),
            "macro_f1": label_f1(hits, chances, True),
        }

    def baselines(self) -> dict[str, float]:
        """Each label's share as its probability, and the best number of the commonest labels."""
        width, weights = self._counts.shape[1], np.array(list(self._sets.values()))
        flags = b"".join(each.ljust(width, b"\0") for each in self._sets)
        actual = np.frombuffer(flags, np.bool_).reshape(-1, width).astype(np.float64)
        shares = weights @ actual / weights.sum()
        ranks, values = np.argsort(np.argsort(-shares)), np.broadcast_to(shares, actual.shape)
        guesses = [
            Outcomes(actual, values, np.broadcast_to(ranks < size, actual.shape))
            for size in {*range(min(width, _LARGEST_GUESS)), width}
        ]
        return {
            name: (max if metric.higher_is_better else min)(
                metric.measure(guess, weights)
                for guess in guesses[: 1 if name == "log_loss" else None]
            )
            for name, metric in REPORTED.items()
            if "multilabel" in metric.tasks
        }
