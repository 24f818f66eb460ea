"""Fits a linear model for each fold, so that no row's scores come from a model that saw it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dbautoml.scoring.model import Floats, Singles
from dbautoml.text.linear import Inputs, Labelled, Line, fit_line, term_variances
from dbautoml.training.candidates import Config
from dbautoml.training.data.dataset import PROBE_ROWS, Dataset
from dbautoml.training.data.lesson import labelled
from dbautoml.training.data.readers import LineRecipe
from dbautoml.training.data.splits import EVERY_ROW, Splits
from dbautoml.training.data.target import Rows
from dbautoml.training.lab import Lab
from dbautoml.training.losses import TargetScale
from dbautoml.training.pool import Run

_VARIANCES = tuple(0.1 * 2.5**power for power in range(9))
_FIRST_VARIANCE = 2
# Scores are calibrated later, so a variance is judged at the best of these slopes.
_SLOPES = np.geomspace(0.6, 3, 8, dtype=np.float32)
_INNER_FOLDS = 4
_FEWEST_ROWS = 200
_JUDGED_ROWS = 5_000
_SEARCH_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Problem:
    tier: str
    inputs: Inputs
    labels: Labelled  # of every training row
    # Each training or probe row's place among the inputs; -1 for a row that has none.
    places: Rows
    # Whether learners will read the scores, and so need them for every row.
    is_shared: bool

    @classmethod
    def of(cls, tier: str, dataset: Dataset, inputs: Inputs, rows: Rows | None = None) -> "Problem":
        places = np.full(len(dataset) + PROBE_ROWS, -1)
        places[slice(None) if rows is None else rows] = np.arange(inputs.shape[0])
        return cls(tier, inputs, reader_labels(dataset), places, bool((places >= 0).all()))

    @property
    def seconds_per_row(self) -> float:
        """Expected, for one fit."""
        size, width = self.inputs.size / self.inputs.shape[0], self.labels.wanted.shape[1]
        is_dense = isinstance(self.inputs, np.ndarray)
        return float(size * (width + 4) * (3e-9 if is_dense else 1.5e-8) + 2e-6 * width)

    def fit(self, rows: Rows, variance: float, start: Line | None = None) -> Line:
        inputs, labels = self.inputs[self.places[rows]], self.labels.take(rows)
        if isinstance(inputs, np.ndarray):
            return fit_line(inputs, labels, np.array(variance, np.float32), 18, start)
        return fit_line(inputs, labels, variance * term_variances(inputs, labels), 9, start)

    def predict(self, line: Line, rows: Rows) -> Singles:
        return line(self.inputs[self.places[rows]])


@dataclass(frozen=True, eq=False)
class Crossed:
    recipe: LineRecipe
    line: Line  # of all the rows
    outputs: Floats


def reader_labels(dataset: Dataset) -> Labelled:
    """On the scale that any learner's raw outputs have."""
    return labelled(TargetScale.of(dataset.target, log=False).apply(dataset.target))


def settle_line(lab: Lab, problem: Problem, seconds: float) -> LineRecipe | None:
    """The best variance on the first fold, and how many rows every fold then has time for."""
    splits, left = lab.dataset.splits, lab.deadline_in(seconds)
    affordable = int(_SEARCH_SHARE * seconds / (3 * problem.seconds_per_row))
    rows = _sample(problem, splits, ~splits.is_held(lab.folds[0]), max(affordable, _FEWEST_ROWS))
    held = splits.valid_rows(lab.folds[0])
    search = partial(_search, problem, rows, held[:: len(held) // _JUDGED_ROWS + 1], seconds / 2)
    lab.pool.wait_for_worker()
    run = lab.start(Config(problem.tier, {}, rows=len(rows)), search, seconds + 1)
    lab.pool.wait_for([run])
    if run.result is None:
        return None
    variance, seconds_per_fit = run.result
    rounds = -(-sum(1 for _ in _divisions(problem, splits)) // lab.pool.workers)
    affordable = int(0.8 * left() / rounds / seconds_per_fit * len(rows))
    return LineRecipe(variance, min(max(affordable, _FEWEST_ROWS), len(lab.dataset)))


def _search(problem: Problem, rows: Rows, held: Rows, seconds: float) -> tuple[float, float]:
    """Walks downhill from a usual variance. Also gives the time of one fit."""
    started, labels = time.monotonic(), problem.labels.take(held)
    losses: dict[int, float] = {}
    for step in (1, -1):
        at = _FIRST_VARIANCE + step * bool(losses)
        while 0 <= at < len(_VARIANCES) and (not losses or time.monotonic() - started < seconds):
            raw, prior = problem.predict(problem.fit(rows, _VARIANCES[at]), held), labels.prior()
            losses[at] = min(labels.loss(prior + slope * (raw - prior)) for slope in _SLOPES)
            if losses[at] > 0.998 * losses.get(at - step, np.inf):
                break
            at += step
        if min(losses, key=losses.__getitem__) > _FIRST_VARIANCE:
            break
    best = min(losses, key=losses.__getitem__)
    return _VARIANCES[best], (time.monotonic() - started) / len(losses)


def cross_fit(lab: Lab, problem: Problem, recipe: LineRecipe) -> Crossed | None:
    splits = lab.dataset.splits
    runs: list[tuple[Rows, Run[tuple[Singles, Line]]]] = []
    for may_teach, held in _divisions(problem, splits):
        rows = _sample(problem, splits, may_teach, recipe.rows)
        call = partial(_fit_one, problem, rows, held, recipe.variance, keep=not runs)
        config = Config(problem.tier, {"variance": round(recipe.variance, 3)}, rows=len(rows))
        lab.pool.wait_for_worker()
        runs.append((held, lab.start(config, call, lab.left())))
    lab.pool.wait_for(run for _, run in runs)
    outputs, lines = np.zeros((len(problem.places), problem.labels.wanted.shape[1])), []
    for held, run in runs:
        if run.result is None:
            return None
        outputs[held] = run.result[0]
        lines.append(run.result[1])
    return Crossed(recipe, lines[0], outputs)


def _fit_one(
    problem: Problem, rows: Rows, held: Rows, variance: float, keep: bool
) -> tuple[Singles, Line]:
    line = problem.fit(rows, variance)
    return problem.predict(line, held), line if keep else replace(line, weights=line.weights[:0])


def _divisions(problem: Problem, splits: Splits) -> Iterator[tuple[np.ndarray, Rows]]:
    """Which rows may teach each line, and which it scores. The first line is the one served."""
    parts, rows = splits.parts(0), len(splits.target)
    never_held = np.flatnonzero((parts == splits.part_count - 1) & (problem.places[:rows] >= 0))
    yield ~splits.is_held(EVERY_ROW), np.r_[never_held, rows + np.arange(PROBE_ROWS)]
    for fold in splits.folds():
        yield ~splits.is_held(fold), splits.valid_rows(fold)
    if splits.holdout and problem.is_shared:
        # Learners need scores for their training rows too, which the holdout must not inform.
        inside = ~splits.is_held(splits.folds()[0])
        inner = np.searchsorted(np.unique(parts[inside]), parts) % _INNER_FOLDS
        for number in range(_INNER_FOLDS):
            held = inside & (inner == number) & (parts < splits.part_count - 1)
            if held.any() and (inside & ~held).any():
                yield inside & ~held, np.flatnonzero(held)


def _sample(problem: Problem, splits: Splits, allowed: np.ndarray, most: int) -> Rows:
    usable = allowed & (problem.places[: len(allowed)] >= 0)
    return np.sort(splits.order[usable[splits.order]][:most])
