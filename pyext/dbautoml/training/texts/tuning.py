"""The third tier: the encoder itself learns the target, and is judged on the holdout."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dbautoml.records import TrialRecord
from dbautoml.scoring.model import Singles
from dbautoml.text.schedule import Attempt, Schedule, Tuned, Tuning
from dbautoml.training.calibration import calibrate
from dbautoml.training.data.dataset import PROBE_ROWS
from dbautoml.training.data.readers import FittedReader, ReaderRecipe
from dbautoml.training.data.target import Target
from dbautoml.training.decisions import finite, quick_score
from dbautoml.training.lab import Lab
from dbautoml.training.limits import worker_count
from dbautoml.training.losses import TargetScale, mean_loss
from dbautoml.training.texts.crossing import reader_labels
from dbautoml.training.texts.encoders import joined_texts, untrained
from dbautoml.training.texts.processes import memory_of, run_here


def fit_tuned(
    lab: Lab,
    recipe: ReaderRecipe,
    schedules: Sequence[Schedule],
    epochs: float,
    seconds: float,
    unlimited: bool,
) -> FittedReader | None:
    dataset, splits = lab.dataset, lab.dataset.splits
    columns = [dataset.texts[at] for at in recipe.columns]
    rows = splits.order[~splits.is_held(lab.folds[0])[splits.order]]
    held = np.r_[splits.validated, len(dataset) + np.arange(PROBE_ROWS)]
    labels, left = reader_labels(dataset).take(rows), lab.deadline_in(seconds)
    tuning = Tuning(
        start=replace(untrained(recipe, dataset.target.width), bias=labels.prior().astype(float)),
        texts=joined_texts(columns, rows),
        labels=labels,
        held=joined_texts(columns, held),
        judge=partial(_judge, lab.validated, TargetScale.of(dataset.target, log=False)),
        schedules=schedules,
        epochs=epochs,
        deadline=time.monotonic() + left(),
        threads=worker_count(lab.options.threads),
        seed=lab.options.seed,
    )
    memory = None if unlimited else memory_of(lab.options)
    (run,) = run_here(lab, "finetune", [partial(_tune, tuning)], lab.left(), memory)
    if (tuned := run.result) is None:
        return None
    for attempt in tuned.attempts:
        _record(lab, recipe, len(rows), attempt)
    outputs = np.zeros((len(dataset) + PROBE_ROWS, dataset.target.width))
    outputs[held] = tuned.outputs
    encoder = replace(tuning.start.encoder, blocks=tuned.reader.encoder.blocks)
    reader = replace(tuned.reader, encoder=encoder)
    return FittedReader(replace(recipe, schedule=tuned.schedule), reader, outputs, is_shared=False)


def _tune(tuning: Tuning) -> Tuned | None:
    from dbautoml.text.finetuning import fine_tune  # Only this child process loads torch.

    return fine_tune(tuning)


def _judge(target: Target, scale: TargetScale, held: Singles) -> tuple[float, tuple[float, float]]:
    """The user's metric decides, and the loss breaks its ties."""
    raw = held[:-PROBE_ROWS].astype(np.float64)
    scores = calibrate(target, raw, scale, are_probabilities=False).scores(raw, target)
    score, sign = quick_score(target, scores), -1 if target.metric.higher_is_better else 1
    return math.nan if score is None else score, (sign * (score or 0.0), mean_loss(target, scores))


def _record(lab: Lab, recipe: ReaderRecipe, rows: int, attempt: Attempt) -> None:
    lab.trials.append(
        TrialRecord(
            trial=len(lab.trials) + 1,
            stage="text",
            algorithm="finetune",
            params=replace(recipe, schedule=attempt.schedule).settings(),
            rows=rows,
            features=len(recipe.columns),
            folds=1,
            state="stopped" if attempt.was_cut else "done",
            score=finite(attempt.score),
            started=attempt.started - lab.clock.started,
            seconds=attempt.seconds,
            error=None,
        )
    )
