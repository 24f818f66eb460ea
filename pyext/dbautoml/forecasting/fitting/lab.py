"""Runs each method in a process of its own, within the time, and keeps the record."""

import hashlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module

import numpy as np

from dbautoml.forecasting.fitting.candidates import CANDIDATES
from dbautoml.forecasting.fitting.lesson import Lesson
from dbautoml.forecasting.forecaster import Forecaster
from dbautoml.forecasting.history import History, Integers
from dbautoml.forecasting.methods import METHODS, Local, Parameters, Shared
from dbautoml.forecasting.request import ForecastRequest
from dbautoml.records import Progress, StageRecord, TrialRecord
from dbautoml.scoring.model import Floats
from dbautoml.training.clock import Clock
from dbautoml.training.executor import ForkExecutor
from dbautoml.training.limits import default_memory, worker_count
from dbautoml.training.packing import pack, unpack
from dbautoml.training.pool import Pool, Run
from dbautoml.training.request import Link

# Shared models have their usual size at a minute on two cores.
_USUAL_CORE_SECONDS, _MOST_EFFORT = 120, 3
_LOADING_SECONDS = {"statsforecast.models": 4, "dbautoml.training.algorithms.lightgbm": 1}
_LEAST_MEMORY = 256 * 2**20


@dataclass(frozen=True, eq=False)
class Task:
    """Learn from some history, then forecast some rows."""

    stage: str
    by: Forecaster
    history: History
    wanted: Integers
    rows: tuple[History, ...]
    # On less history. It stands in for what there is no time to learn again.
    earlier: Mapping[str, "Outcome"] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Outcome:
    key: str  # tells a checkpoint's task and method
    parameters: Parameters
    forecasts: tuple[Floats, ...]
    # Of the processor, so that a busy machine does not make a method look dear.
    fit_seconds: float
    forecast_seconds: float  # for one row


def carry_out(method: str, task: Task, lesson: Lesson, key: str) -> Outcome:
    began = time.process_time()
    with np.errstate(all="ignore"):
        parameters = CANDIDATES[method].fit(lesson)
    if method in task.earlier and isinstance(METHODS[method], Local):
        parameters = np.where(
            np.isnan(parameters[:, :1]), task.earlier[method].parameters, parameters
        )
    fitted = time.process_time()
    forecasts = tuple(task.by.by_method(method, parameters, rows) for rows in task.rows)
    each = (time.process_time() - fitted) / max(sum(map(len, task.rows)), 1)
    return Outcome(key, parameters, forecasts, fitted - began, each)


def _would_be_worse(method: str, task: Task, lesson: Lesson) -> bool:
    """A shared model that is half trained on more history is no gain."""
    earlier, seconds = task.earlier.get(method), lesson.deadline - time.monotonic()
    return bool(
        earlier and isinstance(METHODS[method], Shared) and seconds < earlier.fit_seconds / 2
    )


class Lab:
    def __init__(self, request: ForecastRequest, link: Link) -> None:
        self.options, self.clock = request.options, Clock(request.started, request.deadline)
        self.workers = worker_count(self.options.threads)
        self.core_seconds = self.clock.budget * self.workers
        # Rounded, so that the moments by which the clock began do not change a model.
        self.effort = round(min((self.core_seconds / _USUAL_CORE_SECONDS) ** 0.8, _MOST_EFFORT), 2)
        self.stages: list[StageRecord] = []
        self.trials: list[TrialRecord] = []
        self._link = link
        memory = max((self.options.memory or default_memory()) // self.workers, _LEAST_MEMORY)
        self._pool = Pool(ForkExecutor(memory, self.clock.budget + 60), self.workers)
        self._saved = {outcome.key: outcome for outcome in self._checkpoints()}

    def _checkpoints(self) -> Iterator[Outcome]:
        for entry in self._link.journal.saved if self._link.journal else ():
            with suppress(ValueError):
                if isinstance(outcome := unpack(entry), Outcome):
                    yield outcome

    @property
    def is_stopping(self) -> bool:
        return self._link.stopping.is_set()

    def say(self, stage: str, message: str) -> None:
        self._link.report(Progress(stage, message, self.clock.elapsed() / self.clock.budget))

    @contextmanager
    def stage(self, name: str) -> Iterator[Callable[[str], None]]:
        """Yields the function to call with the stage's decision."""
        started = self.clock.elapsed()

        def decide(decision: str) -> None:
            self.stages.append(StageRecord(name, started, self.clock.elapsed() - started, decision))
            self.say(name, decision)

        yield decide

    def lesson(self, task: Task, deadline: float) -> Lesson:
        by, options = task.by, self.options
        history, squared = by.adjusted(task.history), options.metric == "rmsse"
        settings = (by.outlook, squared, max(self.effort, 0.02), options.seed, deadline)
        return Lesson(history, task.wanted, by.panel.values, *settings)

    def run_here(self, method: str, task: Task) -> Outcome:
        """For what is too quick and too plain to need a process."""
        return carry_out(method, task, self.lesson(task, self.clock.deadline), "")

    def run_all(
        self,
        task: Task,
        costs: dict[str, tuple[float, float]],
        until: float,
        score: Callable[[Outcome], float | None],
    ) -> dict[str, Outcome]:
        """In order. `costs` has each method's likely seconds to fit and to forecast."""
        done: dict[str, Outcome] = {}
        digest, waiting = self._digest(task), dict(costs)

        def finish(method: str, run: Run[Outcome]) -> None:
            self._record(method, task, run, score)
            if run.result:
                done[method] = run.result
                if self._link.journal and not self.is_stopping:
                    self._link.journal.save(pack(run.result))

        for method in costs:
            key = f"{task.stage}/{method}/{digest}"
            if key in self._saved:
                done[method] = self._saved[key]
            elif self._is_ready(method, until):
                lesson = self.lesson(task, self._fitting_deadline(method, waiting, until))
                call, left = partial(carry_out, method, task, lesson, key), until - time.monotonic()
                if not _would_be_worse(method, task, lesson):
                    self._pool.start(call, left, partial(finish, method), self._link.stopping)
            del waiting[method]
        self._pool.wait_for(self._pool.running)
        return {method: done[method] for method in costs if method in done}

    def _digest(self, task: Task) -> str:
        """A checkpoint counts only for the very same values."""
        if not self._link.journal:
            return ""
        history = task.by.adjusted(task.history)
        parts = [history.values, history.stop, history.origin, *(r.stop for r in task.rows)]
        parts += [each for effect in task.by.effects for each in (effect.factors, effect.terms)]
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()

    def _is_ready(self, method: str, until: float) -> bool:
        """Waits for a worker, and loads the method's library if there is time."""
        self._pool.wait_for_worker()
        library = CANDIDATES[method].library
        if library and library not in sys.modules and not self.is_stopping:
            if until - time.monotonic() < 2 * _LOADING_SECONDS[library]:
                return False
            import_module(library)
        return time.monotonic() < until and not self.is_stopping

    def _fitting_deadline(
        self, method: str, waiting: dict[str, tuple[float, float]], until: float
    ) -> float:
        """A generous share of the time that is left, which still leaves enough to forecast."""
        now, (fitting, forecasting) = time.monotonic(), waiting[method]
        share = 2 * self.workers * fitting / max(sum(map(sum, waiting.values())), 1e-9)
        return now + min(0.9 * (until - now) - 1.5 * forecasting, max(share, 0.1) * (until - now))

    def _record(
        self, method: str, task: Task, run: Run[Outcome], score: Callable[[Outcome], float | None]
    ) -> None:
        outcome, rows = run.result, sum(map(len, task.rows))
        value = score(outcome) if outcome else None
        was_stopped = run.future.cancelled()
        self.trials.append(
            TrialRecord(
                trial=len(self.trials) + 1,
                stage=task.stage,
                algorithm=method,
                params={"series": len(task.wanted)},
                rows=int(task.history.lengths.sum()),
                features=len(task.by.drivers),
                folds=-(-rows // len(task.wanted)),
                state="done" if outcome else "stopped" if was_stopped else "failed",
                score=value,
                started=run.started - self.clock.started,
                seconds=run.seconds,
                error=run.error,
            )
        )
        if value is not None:
            self.say(task.stage, f"{method} has {self.options.metric} {value:.4g}")


def planned(lab: Lab, methods: Sequence[str], history: History) -> list[str]:
    """Those, in order, that the budget can both backtest and fit again on all the history."""
    chosen, left = [], 0.45 * lab.core_seconds
    for method in methods:
        candidate = CANDIDATES[method]
        seconds = candidate.seconds(history, lab.effort)
        if seconds <= min(left, 0.3 * lab.clock.budget):
            chosen.append(method)
            left -= seconds
    return chosen
