"""One fold's data, in the forms that learners take: bins for trees, scaled vectors for the rest."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dbautoml.scoring.features import dense_matrix
from dbautoml.scoring.model import Dense, Floats, Indices
from dbautoml.text.linear import Labelled
from dbautoml.training.data.bins import COARSE_EDGES, merge_bins
from dbautoml.training.data.dataset import PROBE_ROWS, Dataset, Encoded, Signal
from dbautoml.training.data.inputs import Scaling, dense_inputs
from dbautoml.training.data.splits import Fold
from dbautoml.training.data.target import Rows, Target
from dbautoml.training.losses import TargetScale, mean_loss

Matrix = NDArray[np.float32]

_CHUNK_CELLS = 1 << 18
# For a log target a line is an exponential, which must not be followed far past the data.
_LIMIT_UNDER_EXPONENT = 3.0


@dataclass(frozen=True)
class Binned:
    """Bin numbers, as (rows, inputs), and the way back to features and thresholds."""

    train: Matrix
    held: Matrix
    features: Indices
    edges: tuple[Floats, ...]

    def thresholds(self, inputs: NDArray[np.integer], cuts: Floats) -> Floats:
        """For splits `bin > cut`, the thresholds of the same splits on the features' values."""
        sizes = np.array([len(edges) for edges in self.edges])
        starts = np.cumsum(sizes) - sizes
        positions = np.clip(np.floor(cuts).astype(np.intp), 0, sizes[inputs] - 1)
        thresholds: Floats = np.concatenate(self.edges)[starts[inputs] + positions]
        return thresholds


@dataclass(frozen=True)
class Design:
    """Scaled vectors, as (rows, size), and the recipe that scoring follows to make them."""

    train: Matrix
    held: Matrix
    recipe: Dense


@dataclass(frozen=True, eq=False)
class Lesson:
    """What one model learns from. Its held rows are the validation rows, then the probe rows."""

    dataset: Dataset
    fold: Fold
    signals: Sequence[Signal]
    most_rows: int | None
    scale: TargetScale
    seed: int = 0
    # Scales the work: fewer or more rounds, epochs, trees or centres than usual.
    effort: float = 1.0
    deadline: float = float("inf")
    # Earlier folds were best at this step, so get at least this far.
    steps: int = 0
    # In a refit or a replay: and no further.
    stops_at_steps: bool = False

    @property
    def width(self) -> int:
        return self.dataset.target.width

    @property
    def classifies(self) -> bool:
        return bool(self.dataset.target.classes)

    @property
    def is_refit(self) -> bool:
        return self.fold.number is None

    @cached_property
    def train_rows(self) -> Rows:
        return self.dataset.splits.train_rows(self.fold, self.most_rows)

    @cached_property
    def valid_rows(self) -> Rows:
        return self.dataset.splits.valid_rows(self.fold)

    @cached_property
    def held_rows(self) -> Rows:
        return np.concatenate([self.valid_rows, len(self.dataset) + np.arange(PROBE_ROWS)])

    @cached_property
    def train(self) -> Target:
        """Class positions, or numbers on the scale that learners work in."""
        return self.scale.apply(self.dataset.target.take(self.train_rows))

    @cached_property
    def valid(self) -> Target:
        return self.scale.apply(self.dataset.target.take(self.valid_rows))

    def loss(self, raw: Floats | Matrix) -> float:
        """Of the held rows' logits or scaled numbers: for choosing where to stop."""
        return mean_loss(self.valid, raw[: len(self.valid)]) if len(self.valid) else 0.0

    def out_of_time(self) -> bool:
        return time.monotonic() > self.deadline

    def at_most(self, rows: int) -> "Lesson":
        return replace(self, most_rows=min(rows, self.most_rows or rows))

    def only(self, signals: Sequence[Signal]) -> "Lesson":
        return replace(self, signals=signals)

    def binned(self, fine: bool = False) -> Binned:
        features = np.array([signal.feature for signal in self.signals], np.int32)
        edges = tuple(signal.edges[:: _step(signal, fine)] for signal in self.signals)
        return Binned(
            self.bins(self.train_rows, fine), self.bins(self.held_rows, fine), features, edges
        )

    def bins(self, rows: Rows, fine: bool = False) -> Matrix:
        matrix = np.empty((len(rows), len(self.signals)), np.float32, order="F")
        for at, signal in enumerate(self.signals):
            matrix[:, at] = merge_bins(self._as_seen(signal).bins[rows], _step(signal, fine))
        return matrix

    def design(self, scaling: Scaling) -> Design:
        if self.scale.shift is not None:
            scaling = replace(scaling, limit=_LIMIT_UNDER_EXPONENT)
        recipe = dense_inputs(self.signals, scaling)
        values = {signal.feature: self._as_seen(signal).values for signal in self.signals}
        values |= {s.tamed.feature: s.tamed.values for s in self.signals if s.tamed}
        size = len(recipe.feature) + sum(each.table.shape[1] for each in recipe.embeddings)
        rows = np.concatenate([self.train_rows, self.held_rows])
        matrix = np.empty((len(rows), size), np.float32)
        step = max(512, _CHUNK_CELLS // max(size, 1))
        for start in range(0, len(rows) if size else 0, step):
            chunk = rows[start : start + step]
            taken = {number: np.asarray(each[chunk], np.float64) for number, each in values.items()}
            matrix[start : start + step] = dense_matrix(recipe, taken)
        return Design(matrix[: len(self.train_rows)], matrix[len(self.train_rows) :], recipe)

    @cached_property
    def _encoded(self) -> dict[int, Encoded]:
        return {} if self.is_refit else self.dataset.encoded(self.fold, self.signals)

    def _as_seen(self, signal: Signal) -> Signal | Encoded:
        return self._encoded.get(signal.feature, signal)


def labelled(target: Target) -> Labelled:
    return Labelled(target.task, target.matrix().astype(np.float32), target.weight.astype("f"))


def _step(signal: Signal, fine: bool) -> int:
    return 1 if fine else -(-len(signal.edges) // COARSE_EDGES)
