"""One trial: a configuration fitted on some folds. This is what runs in a child process."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from dbautoml.scoring.model import Floats
from dbautoml.training import algorithms
from dbautoml.training.calibration import calibrate
from dbautoml.training.candidates import Bag, Candidate, Config, Stop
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
    most_latency: float | None = None
    # Only the loss is wanted, not the models.
    scouting: bool = False


@dataclass(frozen=True)
class Outcome:
    losses: Mapping[int, float]  # by the number of folds done
    candidate: Candidate | None  # None where the trial was cut, or only scouting
    ran_out_of_time: bool


@dataclass(frozen=True)
class FoldModel:
    stop: Stop
    snapshot: Snapshot


def signals_for(dataset: Dataset, config: Config) -> list[Signal]:
    """What the configuration is given, before any choice of columns."""
    view = algorithms.load(config.algorithm).view
    return choose_signals(dataset.signals, view, config.params.get("inputs", "rich"))


def run_trial(dataset: Dataset, trial: Trial) -> Outcome:
    config, deadline = trial.config, time.monotonic() + trial.seconds
    fits: list[Fitted] = []
    losses: dict[int, float] = {}
    step, late = 0, False
    for done, fold in enumerate(trial.folds, start=1):
        share = (deadline - time.monotonic()) / (len(trial.folds) - len(fits))
        lesson = _lesson(dataset, config, Stop(fold, step, config.effort), share)
        fits.append(algorithms.load(config.algorithm).fit(lesson, config.params))
        step, late = _best_step(fits), late or lesson.out_of_time()
        is_last = done == len(trial.folds)
        # A learner that cannot stop early, and is far behind, would only be killed later.
        is_hopeless = not is_last and time.monotonic() - lesson.deadline > max(share, 0.15)
        if is_hopeless or (trial.scouting if is_last else done in trial.cutoffs):
            losses[done] = _assess(dataset, config, _models(trial, fits, step)).loss
            if is_hopeless or is_last or losses[done] > trial.cutoffs[done]:
                return Outcome(losses, None, late)
    candidate = _candidate(dataset, config, _models(trial, fits, step))
    latency = candidate.bag.latency / candidate.bag.count
    if trial.most_latency is not None and latency > trial.most_latency:
        # A boosted model's scoring time grows with its steps, so an earlier one may fit the limit.
        earlier = max(int((step + 1) * trial.most_latency / latency) - 1, 0)
        smaller = _candidate(dataset, config, _models(trial, fits, earlier))
        candidate = min(candidate, smaller, key=lambda each: each.bag.latency)
    return Outcome(losses | {len(fits): candidate.loss}, candidate, late)


def run_first_fold(dataset: Dataset, trial: Trial) -> FoldModel | Outcome:
    """Starts a trial whose folds run apart: the others will stop where this one does."""
    lesson = _lesson(
        dataset, trial.config, Stop(trial.folds[0], 0, trial.config.effort), trial.seconds
    )
    fits = [algorithms.load(trial.config.algorithm).fit(lesson, trial.config.params)]
    models = _models(trial, fits, _best_step(fits))
    if (loss := _assess(dataset, trial.config, models).loss) > trial.cutoffs.get(1, math.inf):
        return Outcome({1: loss}, None, lesson.out_of_time())
    return _portable(models[0])


def run_later_fold(
    dataset: Dataset, config: Config, fold: Fold, first: FoldModel | Outcome
) -> FoldModel | None:
    if isinstance(first, Outcome):
        return None
    return _portable(_fit_to(dataset, config, replace(first.stop, fold=fold)))


def join_folds(
    dataset: Dataset, config: Config, first: FoldModel | Outcome, *later: FoldModel
) -> Outcome:
    if isinstance(first, Outcome):
        return first
    candidate = _candidate(dataset, config, [first, *later])
    losses = {1: _assess(dataset, config, [first]).loss, 1 + len(later): candidate.loss}
    return Outcome(losses, candidate, False)


def _portable(model: FoldModel) -> FoldModel:
    """Without the library's own model, which a snapshot otherwise holds on to."""
    bodies = partial(tuple, model.snapshot.bodies())
    return replace(model, snapshot=replace(model.snapshot, bodies=bodies))


def run_again(dataset: Dataset, config: Config, stops: Sequence[Stop]) -> Candidate:
    """The very models that a trial of these folds ended with."""
    return _candidate(dataset, config, [_fit_to(dataset, config, stop) for stop in stops])


def run_refit(dataset: Dataset, config: Config, stop: Stop) -> Bag:
    return _bag([_fit_to(dataset, config, stop)])


def merge(dataset: Dataset, old: Candidate, new: Candidate) -> Candidate:
    """One candidate from two runs of a configuration on different folds."""
    raw = (old.raw.astype(np.float64) * old.repeats + new.raw) / (old.repeats + 1)
    merged = _calibrated(dataset, old.config, dataset.splits.validated, raw)
    bag = Bag.merged([old.bag, new.bag])
    merged = replace(merged, name=old.name, seconds=old.seconds, bag=bag, folds=bag.stops)
    return _scored(dataset, merged)


def _scale(dataset: Dataset, config: Config) -> TargetScale:
    return TargetScale.of(dataset.target, config.params.get("log_target", False))


def _lesson(dataset: Dataset, config: Config, stop: Stop, seconds: float) -> Lesson:
    fold, deadline = stop.fold, time.monotonic() + seconds
    signals = signals_for(dataset, config)
    if (keep := config.params.get("keep", 1.0)) < 1:
        columns = best_columns(dataset, fold, config.params.get("ranker", "anova"), keep)
        signals = [signal for signal in signals if signal.columns <= columns]
    seed = (dataset.splits.seed + 1000 * fold.repeat + (fold.number or 0)) % 2**31
    scale = _scale(dataset, config)
    return Lesson(
        dataset, fold, signals, config.rows, scale, seed, stop.effort, deadline, stop.step
    )


def _fit_to(dataset: Dataset, config: Config, stop: Stop) -> FoldModel:
    lesson = replace(_lesson(dataset, config, stop, math.inf), stops_at_steps=True)
    fitted = algorithms.load(config.algorithm).fit(lesson, config.params)
    return FoldModel(stop, fitted.at(min(stop.step, len(fitted.curve) - 1)))


def _best_step(fits: Sequence[Fitted]) -> int:
    """One step for all folds: steadier than each fold's own, and it flatters no fold's rows."""
    longest = max(len(fit.curve) for fit in fits)
    curves = [np.pad(fit.curve, (0, longest - len(fit.curve)), "edge") for fit in fits]
    pooled = np.nan_to_num(np.mean(curves, axis=0), nan=np.inf)
    return int(np.argmax(pooled <= pooled.min() * 1.0003))


def _models(trial: Trial, fits: Sequence[Fitted], step: int) -> list[FoldModel]:
    stops = [
        Stop(fold, min(step, len(fit.curve) - 1), fit.effort or trial.config.effort)
        for fold, fit in zip(trial.folds, fits, strict=False)
    ]
    return [FoldModel(stop, fit.at(stop.step)) for stop, fit in zip(stops, fits, strict=True)]


def _candidate(dataset: Dataset, config: Config, models: Sequence[FoldModel]) -> Candidate:
    bag = _bag(models)
    return _scored(dataset, replace(_assess(dataset, config, models), bag=bag, folds=bag.stops))


def _scored(dataset: Dataset, candidate: Candidate) -> Candidate:
    target = dataset.target.take(dataset.splits.validated)
    return replace(candidate, score=quick_score(target, candidate.scores))


def _assess(dataset: Dataset, config: Config, models: Sequence[FoldModel]) -> Candidate:
    rows = np.concatenate([dataset.splits.valid_rows(model.stop.fold) for model in models])
    raw = np.vstack([model.snapshot.held[:-PROBE_ROWS] for model in models], dtype=np.float64)
    order = np.argsort(rows)
    return _calibrated(dataset, config, rows[order], raw[order])


def _calibrated(dataset: Dataset, config: Config, rows: Rows, raw: Floats) -> Candidate:
    """A candidate, as yet without models, from the out-of-fold outputs of some rows."""
    if not np.isfinite(raw).all():
        raise ArithmeticError("it predicted values that are not finite")
    target = dataset.target.take(rows)
    probabilities = algorithms.load(config.algorithm).gives_probabilities
    calibration = calibrate(target, raw, _scale(dataset, config), probabilities)
    scores = calibration.scores(raw, target)
    kept, loss = scores.astype(np.float32) if target.classes else scores, mean_loss(target, scores)
    return Candidate(
        "", config, Bag.empty(target.width), calibration, raw.astype(np.float32), kept, loss
    )


def _bag(models: Sequence[FoldModel]) -> Bag:
    bags = []
    for model in models:
        probe = model.snapshot.held[-PROBE_ROWS:].astype(np.float64)
        offset = np.zeros(probe.shape[1]) + model.snapshot.offset
        bags.append(Bag(tuple(model.snapshot.bodies()), (model.stop,), offset, probe))
    return Bag.merged(bags)
