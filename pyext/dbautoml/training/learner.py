"""What an algorithm provides. See `algorithms/` for examples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dbautoml.records import Setting
from dbautoml.scoring.model import Body, Floats
from dbautoml.training.data.inputs import View
from dbautoml.training.data.lesson import Lesson, Matrix
from dbautoml.training.search.space import Params, Space

# A share of the loss that is not worth a fifth more training and scoring time.
_SLIGHT_GAIN = 0.002


@dataclass(frozen=True)
class Shape:
    """The size of one fold's problem."""

    rows: int
    held: int
    inputs: int
    width: int


@dataclass(frozen=True)
class Snapshot:
    """A fitted model: `sum(bodies) + offset` must reproduce `held`, the library's own output."""

    held: Floats | Matrix  # (held rows, width)
    bodies: Callable[[], Sequence[Body]]
    offset: Floats | float = 0.0


@dataclass(frozen=True)
class Fitted:
    """A model at each step of its training. The folds of a trial agree on one step."""

    curve: Sequence[float]  # each step's validation loss
    at: Callable[[int], Snapshot]
    # Where time cut the work short: the effort that gives this model with no clock.
    effort: float | None = None

    @classmethod
    def once(cls, snapshot: Snapshot) -> "Fitted":
        return cls([0.0], lambda step: snapshot)


@dataclass(frozen=True)
class Algorithm:
    view: View
    # The configuration that stands for the algorithm in selection, unless the portfolio has one.
    proxy: Mapping[str, Setting]
    space: Space
    fit: Callable[[Lesson, Params], Fitted]
    # Expected for one fold at effort 1. The scheduler corrects it by what it observes.
    seconds: Callable[[Shape, Params], float]
    # The range over which cost follows `Lesson.effort`.
    efforts: tuple[float, float] = (1.0, 1.0)
    # A classifier's raw outputs are probabilities, rather than scores for a logistic link.
    gives_probabilities: bool = False
    # The share of the loss that the mean of many of its models saves over one.
    bagging_gain: float = 0.0
    # With noisy labels, models of different rows make a better mean than models of all the rows.
    prefers_folds: bool = False
    # Each step adds to the model, so more rows can bear more steps.
    boosts: bool = False
    # How many times larger than one fold's model it makes a model of all the rows.
    refit_size: float = 1.0
    # Its share of the time for selection, relative to the others.
    share: float = 1.0


class Patience:
    """Tells an iterative learner when to stop, and keeps its curve."""

    def __init__(self, lesson: Lesson, steps: int) -> None:
        self.curve: list[float] = []
        self._lesson = lesson
        self._steps = steps

    def should_stop(self, loss: float) -> bool:
        self.curve.append(loss)
        done, best = len(self.curve) - 1, int(np.argmin(self.curve))
        if self._lesson.out_of_time():
            return True
        if self._lesson.stops_at_steps:
            return done >= self._lesson.steps
        slack = 1 + _SLIGHT_GAIN / max(self._lesson.effort, 1.0)
        best = int(np.argmax(np.array(self.curve) <= self.curve[best] * slack))
        return done >= self._lesson.steps and done - best >= self._steps + best // 5
