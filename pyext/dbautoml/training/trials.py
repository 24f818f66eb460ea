"""One trial: a configuration fitted on some folds. This is what runs in a child process."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dbautoml.scoring.model import Floats
from dbautoml.training import algorithms
from dbautoml.training.calibration import calibrate
from dbautoml.training.candidates import Bag, Candidate, Config
from dbautoml.training.data.dataset import PROBE_ROWS, Dataset, Signal
from dbautoml.training.data.inputs import choose_signals
from dbautoml.training.data.lesson import Lesson
from dbautoml.training.data.splits import Fold
from dbautoml.training.data.target import Rows
from dbautoml.training.decisions import quick_score
from dbautoml.training.learner import Fitted, Snapshot
from dbautoml.training.losses import TargetScale, mean_loss
from dbautoml.training.rankings import best_columns


@dataclass(frozen=True)
class Trial:
    config: Config
    folds: tuple[Fold, ...]
    # Learners that can stop early spread this over the folds.
    seconds: float
    # Successive halving: after so many folds, give up if the loss so far is above this.
    cutoffs: Mapping[int, float] = field(default_factory=dict)
    # For a refit, which has no validation rows: the step at which its folds were best.
    steps: int = 0
    most_latency: float | None = None
    # Only the loss is wanted, not the models.
    scouting: bool = False


@dataclass(frozen=True)
class Outcome:
    losses: Mapping[int, float]  # by the number of folds done
    candidate: Candidate | None  # None where the trial was cut, or only scouting
    ran_out_of_time: bool


def signals_for(dataset: Dataset, config: Config) -> list[Signal]:
    """What the configuration is given, before any choice of columns."""
    view = algorithms.load(config.algorithm).view
    return choose_signals(dataset.signals, view, config.params.get("inputs", "rich"))


def run_trial(dataset: Dataset, trial: Trial) -> Outcome:
    deadline = time.monotonic() + trial.seconds
    fit = algorithms.load(trial.config.algorithm).fit
    fits: list[Fitted] = []
    losses: dict[int, float] = {}
    step, late = 0, False
    for fold in trial.folds:
        seconds = (deadline - time.monotonic()) / (len(trial.folds) - len(fits))
        lesson = _lesson(dataset, trial, fold, seconds, step)
        fits.append(fit(lesson, trial.config.params))
        step, late = _best_step(fits), late or lesson.out_of_time()
        if len(fits) in trial.cutoffs and len(fits) < len(trial.folds):
            losses[len(fits)] = _assess(dataset, trial, _snapshots(fits, step)).loss
            if losses[len(fits)] > trial.cutoffs[len(fits)]:
                return Outcome(losses, None, late)
    if trial.scouting:
        return Outcome(
            {len(fits): _assess(dataset, trial, _snapshots(fits, step)).loss}, None, late
        )
    step, bag = _within_latency(fits, step, trial.most_latency, dataset.target.width)
    candidate = replace(_assess(dataset, trial, _snapshots(fits, step)), bag=bag, steps=step)
    if len(candidate.scores) == len(rows := dataset.splits.validated):
        candidate = replace(
            candidate, score=quick_score(dataset.target.take(rows), candidate.scores)
        )
    return Outcome(losses | {len(fits): candidate.loss}, candidate, late)


def run_refit(dataset: Dataset, trial: Trial) -> Bag:
    lesson = _lesson(dataset, trial, trial.folds[0], trial.seconds, trial.steps)
    fitted = algorithms.load(trial.config.algorithm).fit(lesson, trial.config.params)
    if lesson.out_of_time():
        raise TimeoutError("there was no time to finish it")
    return _bag(_snapshots([fitted], trial.steps), dataset.target.width)


def assess(dataset: Dataset, config: Config, rows: Rows, raw: Floats, bag: Bag) -> Candidate:
    """Calibrates the out-of-fold outputs of some rows, and measures their loss."""
    if not np.isfinite(raw).all():
        raise ArithmeticError("it predicted values that are not finite")
    target = dataset.target.take(rows)
    probabilities = algorithms.load(config.algorithm).gives_probabilities
    calibration = calibrate(target, raw, _scale(dataset, config), probabilities)
    scores = calibration.scores(raw, bool(target.classes))
    kept = scores.astype(np.float32) if target.classes else scores
    return Candidate(
        "", config, bag, calibration, raw.astype(np.float32), kept, mean_loss(target, scores)
    )


def _scale(dataset: Dataset, config: Config) -> TargetScale:
    return TargetScale.of(dataset.target, config.params.get("log_target", False))


def _lesson(dataset: Dataset, trial: Trial, fold: Fold, seconds: float, steps: int) -> Lesson:
    config, deadline = trial.config, time.monotonic() + seconds
    signals = signals_for(dataset, config)
    if (keep := config.params.get("keep", 1.0)) < 1:
        columns = best_columns(dataset, fold, config.params.get("ranker", "anova"), keep)
        signals = [signal for signal in signals if signal.columns <= columns]
    seed = (dataset.splits.seed + 1000 * fold.repeat + (fold.number or 0)) % 2**31
    scale = _scale(dataset, config)
    return Lesson(dataset, fold, signals, config.rows, scale, seed, config.effort, deadline, steps)


def _best_step(fits: Sequence[Fitted]) -> int:
    """One step for all folds: steadier than each fold's own, and it flatters no fold's rows."""
    longest = max(len(fit.curve) for fit in fits)
    curves = [np.pad(fit.curve, (0, longest - len(fit.curve)), "edge") for fit in fits]
    pooled = np.nan_to_num(np.mean(curves, axis=0), nan=np.inf)
    return int(np.argmax(pooled <= pooled.min() * 1.0003))


def _snapshots(fits: Sequence[Fitted], step: int) -> list[Snapshot]:
    return [fit.at(min(step, len(fit.curve) - 1)) for fit in fits]


def _assess(dataset: Dataset, trial: Trial, snapshots: Sequence[Snapshot]) -> Candidate:
    folds = trial.folds[: len(snapshots)]
    rows = np.concatenate([dataset.splits.valid_rows(fold) for fold in folds])
    raw = np.vstack([snapshot.held[:-PROBE_ROWS] for snapshot in snapshots], dtype=np.float64)
    order = np.argsort(rows)
    return assess(dataset, trial.config, rows[order], raw[order], Bag((), 1, raw[0], raw[:0]))


def _bag(snapshots: Sequence[Snapshot], width: int) -> Bag:
    return Bag.merged(
        [
            Bag(
                tuple(snapshot.bodies()),
                1,
                np.zeros(width) + snapshot.offset,
                snapshot.held[-PROBE_ROWS:].astype(np.float64),
            )
            for snapshot in snapshots
        ]
    )


def _within_latency(
    fits: Sequence[Fitted], step: int, most: float | None, width: int
) -> tuple[int, Bag]:
    """Goes back to an earlier step where that brings one model under the limit."""
    bag = _bag(_snapshots(fits, step), width)
    if most is None or bag.latency / bag.count <= most:
        return step, bag
    earlier = max(int((step + 1) * most / (bag.latency / bag.count)) - 1, 0)
    smaller = _bag(_snapshots(fits, earlier), width)
    return (earlier, smaller) if smaller.latency < bag.latency else (step, bag)
