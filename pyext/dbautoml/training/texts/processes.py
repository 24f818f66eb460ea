"""Processes for work on text that needs more of this machine than a trial's share."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

from dbautoml.options import FitOptions
from dbautoml.records import TrialRecord
from dbautoml.training.executor import ForkExecutor
from dbautoml.training.lab import Lab
from dbautoml.training.limits import default_memory
from dbautoml.training.pool import Pool, Run

Result = TypeVar("Result")

_SECONDS_BETWEEN_REPORTS = 20
_LEAST_MEMORY = 2**30
# CUDA maps far more memory than it uses.
_NO_LIMIT = 2**50
_DOING = {
    "fetch": "fetching the encoder",
    "ngrams": "cutting the texts into n-grams",
    "embed": "embedding the texts",
    "finetune": "fine-tuning the encoder",
}


def memory_of(options: FitOptions) -> int:
    return options.memory or default_memory()


def submit_here(lab: Lab, call: Callable[[], Result], memory: int | None) -> Future[Result]:
    """On this machine, even where there is a cluster."""
    return _executor(lab, memory).submit(call)


def _executor(lab: Lab, memory: int | None) -> ForkExecutor:
    return ForkExecutor(max(memory or _NO_LIMIT, _LEAST_MEMORY), lab.clock.budget + 600)


def run_here(
    lab: Lab, work: str, calls: Sequence[Callable[[], Result]], seconds: float, memory: int | None
) -> list[Run[Result]]:
    """Runs the calls all at once, with `memory` for each, and records those that fail."""
    pool = Pool(_executor(lab, memory), len(calls))
    runs, reported = [pool.start(call, seconds) for call in calls], 0.0
    while pool.running:
        if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
            reported = time.monotonic()
            lab.say(_DOING[work])
        pool.wait_for_one()
        if lab.left() <= 0:
            pool.end_by(0)
    for run in (each for each in runs if each.error):
        lab.trials.append(
            TrialRecord(
                trial=len(lab.trials) + 1,
                stage="text",
                algorithm=work,
                params={},
                rows=len(lab.dataset),
                features=1,
                folds=1,
                state="failed",
                score=None,
                started=run.started - lab.clock.started,
                seconds=run.seconds,
                error=run.error,
            )
        )
    return runs
