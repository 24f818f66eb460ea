"""Asynchronous successive halving, with folds as the resource."""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

_SURVIVING_SHARE = 0.4


class Halving:
    def __init__(self, folds: int) -> None:
        self._folds = folds
        self._rungs = sorted({rung for rung in (1, (folds + 1) // 2) if rung < folds})
        self._losses: dict[int, list[float]] = defaultdict(list)
        # How the loss over all the folds differed from that over the first ones.
        self._gaps: dict[int, list[float]] = defaultdict(list)

    def cutoffs(self) -> dict[int, float]:
        """After so many folds, a trial goes on only if it is among the better ones so far."""
        return {
            rung: float(np.quantile(self._losses[rung], _SURVIVING_SHARE))
            if len(self._losses[rung]) > 1
            else math.inf
            for rung in self._rungs
        }

    def note(self, losses: Mapping[int, float]) -> float:
        """Takes a trial's losses by folds done. Returns its loss, estimated if it was cut."""
        last = max(losses)
        for rung, loss in losses.items():
            self._losses[rung].append(loss)
            if last == self._folds:
                self._gaps[rung].append(losses[last] - loss)
        return losses[last] + float(np.mean(self._gaps[last] or 0.0))
