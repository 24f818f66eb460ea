"""A configuration, and the fitted models that it led to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dbautoml.records import Setting
from dbautoml.scoring.cost import estimate_us
from dbautoml.scoring.model import Body, Floats, Member, Trees
from dbautoml.training.calibration import Calibration
from dbautoml.training.data.dataset import PROBE_ROWS, Dataset
from dbautoml.training.data.lesson import Matrix
from dbautoml.training.data.splits import Fold
from dbautoml.training.decisions import quick_score
from dbautoml.training.losses import AnyFloats, mean_loss
from dbautoml.training.search.space import Params

BASELINE = "baseline"


@dataclass(frozen=True)
class Config:
    """Besides its own, any algorithm takes the parameters below.

    `inputs` names a set of signals. `keep` is the share of columns to use, by the ranking that
    `ranker` names. `log_target` has it learn a number's logarithm.
    """

    algorithm: str
    params: Params
    effort: float = 1.0
    rows: int | None = None  # a sample of each fold's training rows

    @property
    def settings(self) -> dict[str, Setting]:
        """As the catalog shows them."""
        return {**self.params, **({} if self.effort == 1 else {"effort": self.effort})}

    def changed(self, **params: object) -> "Config":
        return replace(self, params={**self.params, **params})


@dataclass(frozen=True)
class Subset:
    """The best so many columns, by one ranking."""

    ranker: str
    size: int

    def applied_to(self, config: Config, columns: int) -> Config:
        return config.changed(ranker=self.ranker, keep=round(self.size / columns, 5))


@dataclass(frozen=True)
class Stop:
    """Where one model's training ended. With its configuration, this makes the model again."""

    fold: Fold
    step: int
    effort: float


@dataclass(frozen=True)
class Bag:
    """The mean of several models' raw outputs, kept as sums."""

    bodies: tuple[Body, ...]
    stops: tuple[Stop, ...]  # one for each model
    offset: Floats
    probe: Floats  # by the libraries' own predictions

    @classmethod
    def empty(cls, width: int) -> "Bag":
        return cls((), (), np.zeros(width), np.zeros((PROBE_ROWS, width)))

    @classmethod
    def merged(cls, bags: Sequence["Bag"]) -> "Bag":
        return cls(
            tuple(body for bag in bags for body in bag.bodies),
            tuple(stop for bag in bags for stop in bag.stops),
            np.sum([bag.offset for bag in bags], axis=0),
            np.sum([bag.probe for bag in bags], axis=0),
        )

    @property
    def count(self) -> int:
        return len(self.stops) or 1

    @cached_property
    def latency(self) -> float:
        return sum(map(estimate_us, self.bodies))

    @cached_property
    def nodes(self) -> int:
        """What the time to write and check the blob mostly depends on."""
        return sum(len(body.feature) for body in self.bodies if isinstance(body, Trees))


@dataclass(frozen=True, eq=False)
class Candidate:
    """A possible member of the ensemble, with its out-of-fold predictions."""

    name: str
    config: Config
    bag: Bag
    calibration: Calibration
    raw: Matrix  # for the validated rows
    scores: AnyFloats  # the same, calibrated
    loss: float
    score: float | None = None  # the user's metric
    seconds: float = 0.0
    # The models behind the out-of-fold predictions. A refit replaces them in `bag`, but not here.
    folds: tuple[Stop, ...] = ()
    # The members whose outputs it reads, in a stack.
    bases: tuple["Candidate", ...] = ()

    def member(self, weight: float) -> Member:
        slope, bag = self.calibration.slope, self.bag
        offset = self.calibration.linear(bag.offset / bag.count)
        link, shift = self.calibration.link, self.calibration.shift
        return Member(self.name, bag.bodies, slope / bag.count, offset, link, weight, shift)

    @property
    def repeats(self) -> int:
        return len({stop.fold.repeat for stop in self.folds})

    @property
    def probe(self) -> Floats:
        return self.bag.probe / self.bag.count


def baseline(dataset: Dataset) -> Candidate:
    """The classes' shares, or the mean: the model that there is always time for."""
    target, width = dataset.target, dataset.target.width
    validated = target.take(dataset.splits.validated)
    calibration = Calibration(1.0, target.mean(), "identity")
    raw = np.zeros((len(validated), width), np.float32)
    scores = calibration.scores(raw, target)
    bag = Bag.empty(width)
    loss = mean_loss(validated, scores) if len(validated) else 0.0
    score = quick_score(validated, scores)
    return Candidate(BASELINE, Config(BASELINE, {}), bag, calibration, raw, scores, loss, score)
