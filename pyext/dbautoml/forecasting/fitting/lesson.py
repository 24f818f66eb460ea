"""What a method learns from, and what learning costs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dbautoml.forecasting.history import History, Integers, Outlook
from dbautoml.forecasting.methods import Parameters
from dbautoml.scoring.model import Floats


@dataclass(frozen=True)
class Lesson:
    history: History  # every series, up to where learning must stop
    wanted: Integers  # the series that need parameters of their own
    observed: Floats  # NaN in the cells whose values were filled in
    outlook: Outlook
    squared: bool
    # Scales a shared model's size. It follows from the budget and not the clock, so fits repeat.
    effort: float
    seed: int
    deadline: float  # by `time.monotonic`; a method that reaches it concludes with what it has

    @property
    def series_count(self) -> int:
        return len(self.history)

    @property
    def own(self) -> History:
        return self.history.take(self.wanted)


@dataclass(frozen=True)
class Candidate:
    fit: Callable[[Lesson], Parameters] = lambda lesson: np.empty(0)
    library: str | None = None  # loaded once, before trials are forked
    # Rough seconds on one core. A shared model has `fixed` ones, times the effort.
    per_series: float = 0.0
    per_value: float = 1e-7
    fixed: float = 0.0

    def seconds(self, history: History, effort: float) -> float:
        values = int(history.lengths.sum())
        return self.per_series * len(history) + self.per_value * values + self.fixed * effort
