"""What the stages share: the data, the workers, the candidates so far, and the record."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeVar

import numpy as np

from dbautoml.records import Finding, Progress, StageRecord, TrialRecord
from dbautoml.training.candidates import Candidate, Config, Subset, baseline
from dbautoml.training.checkpoints import Checkpoints, Constructed, Finished
from dbautoml.training.clock import Clock
from dbautoml.training.costs import Costs
from dbautoml.training.data.dataset import Dataset
from dbautoml.training.data.splits import Fold
from dbautoml.training.data.target import Target
from dbautoml.training.decisions import describe
from dbautoml.training.dispatch import Dispatch
from dbautoml.training.interactions import Interaction, add_interactions
from dbautoml.training.losses import mean_loss
from dbautoml.training.pool import Run
from dbautoml.training.portfolio import allowed_algorithms, starting_configs
from dbautoml.training.request import FitRequest, Link
from dbautoml.training.serving import Serving
from dbautoml.training.trials import Outcome, Trial, run_trial, signals_for

Result = TypeVar("Result")
State = Literal["done", "failed", "stopped"]

# A trial may take this many times its allowance before its learner is told to stop, and this many
# before it is taken to hang.
_STOP_AFTER = 1.4
_KILL_AFTER = 2.5
_FAR_BEHIND = 0.1
_FAR_BEHIND_OF_BASELINE = 0.025


@dataclass
class Stage:
    decision: str = ""


class Lab:
    def __init__(
        self, dataset: Dataset, request: FitRequest, link: Link, checkpoints: Checkpoints
    ) -> None:
        options, clock = request.options, Clock(request.started, request.deadline)
        self.dataset, self.options, self.clock = dataset, options, clock
        self._dispatch = Dispatch(options, clock.budget)
        self.pool = self._dispatch.pool
        self.algorithms = allowed_algorithms(options, dataset.target)
        self.interactions: list[Interaction] = []
        self.subset: Subset | None = None
        self.costs = Costs()
        self.candidates = [baseline(dataset)]
        self.serving = Serving.of(dataset.splits, options, clock.budget, self.candidates[0].loss)
        # Those that may be served: once bagging is over, the members in their final form.
        self.finalists = list(self.candidates)
        self.launched: list[Config] = []
        self.trials: list[TrialRecord] = []
        self.stages: list[StageRecord] = []
        self.findings: list[Finding] = []
        # Seconds at the end of the budget that belong to later stages.
        self.reserved = self.serving.export_seconds((), len(dataset.columns)) + 0.05 * clock.budget
        self._link = link
        self._stage = "read"
        self.checkpoints = checkpoints

    def resume(self) -> None:
        """Takes up what earlier attempts finished."""
        for constructed in self.checkpoints.saved(Constructed)[:1]:
            self._adopt(constructed.interactions)
        for done in self.checkpoints.saved(Finished):
            self.launched.append(done.trial.config)
            self.checkpoints.offer(replace(done, outcome=self._learn_from(self.dataset, done)))

    def add_interactions(self, interactions: Sequence[Interaction]) -> None:
        self._adopt(interactions)
        self.checkpoints.save(Constructed(tuple(interactions)))

    def _adopt(self, interactions: Sequence[Interaction]) -> None:
        self.dataset = add_interactions(self.dataset, interactions)
        self.interactions = list(interactions)

    @property
    def has_folds(self) -> bool:
        splits = self.dataset.splits
        return all(0 < len(splits.valid_rows(fold)) < len(self.dataset) for fold in self.folds)

    @property
    def can_learn(self) -> bool:
        return bool(self.dataset.signals) and self.has_folds

    @cached_property
    def validated(self) -> Target:
        return self.dataset.target.take(self.dataset.splits.validated)

    @property
    def folds(self) -> tuple[Fold, ...]:
        return self.dataset.splits.folds()

    @property
    def best(self) -> Candidate:
        return min(self.candidates, key=lambda candidate: candidate.loss)

    def left(self) -> float:
        return 0.0 if self._link.stopping.is_set() else self.clock.left() - self.reserved

    def share(self, fraction: float) -> float:
        """A fraction of the budget, in seconds, if so much is left."""
        return min(fraction * self.clock.budget, self.left())

    def on_subset(self, config: Config) -> Config:
        """The configuration on the columns that have been selected so far."""
        return self.subset.applied_to(config, len(self.dataset.columns)) if self.subset else config

    def proxy(self, algorithm: str, most_rows: int) -> Config:
        proxy = self.on_subset(starting_configs(algorithm, self.dataset.target)[0])
        return (
            replace(proxy, rows=most_rows) if self.dataset.splits.train_size > most_rows else proxy
        )

    def seconds(self, config: Config) -> float:
        """The expected time for a configuration on the shared folds."""
        return self.costs.seconds(self.dataset, config, len(self.folds))

    def shrunk(self, config: Config, seconds: float) -> Config | None:
        """As much of a configuration as fits into so long, and into the time that is left."""
        seconds = max(min(seconds, 0.85 * self.left()), 1e-3)
        return self.costs.shrink(self.dataset, config, len(self.folds), seconds)

    def loss_on_first_fold(self, candidate: Candidate) -> float:
        splits = self.dataset.splits
        rows = np.searchsorted(splits.validated, splits.valid_rows(self.folds[0]))
        return mean_loss(self.validated.take(rows), candidate.scores[rows])

    def trial(self, config: Config) -> Trial:
        """On the shared folds; it is cut after the first if too far behind to join a blend."""
        best, baseline = map(self.loss_on_first_fold, (self.best, self.candidates[0]))
        cutoff = (1 + _FAR_BEHIND) * best + _FAR_BEHIND_OF_BASELINE * baseline
        return Trial(config, self.folds, self.seconds(config), {1: cutoff})

    def reserve(self, seconds: float) -> None:
        self.reserved = seconds
        self.pool.end_by(self.clock.deadline - seconds)

    @contextmanager
    def stage(self, name: str) -> Iterator[Stage]:
        self._stage, stage, started = name, Stage(), self.clock.elapsed() if self.stages else 0.0
        yield stage
        self.stages.append(
            StageRecord(name, started, self.clock.elapsed() - started, stage.decision)
        )
        self.say(stage.decision)

    def say(self, message: str) -> None:
        fraction = min(self.clock.elapsed() / self.clock.budget, 1.0)
        self._link.report(Progress(self._stage, message, fraction))

    def start(
        self,
        config: Config,
        call: Callable[[], Result],
        seconds: float,
        when_over: Callable[[Run[Result]], None] | None = None,
    ) -> Run[Result]:
        """Runs a call that is not a trial, and records it as if it were one of `config`."""
        stage = self._stage

        def over(run: Run[Result]) -> None:
            state: State = "done" if run.error is None else "failed"
            self._record(stage, config, self._span(run), state, error=run.error)
            if when_over:
                when_over(run)

        future, most = self._dispatch.call(call), min(seconds, self.left())
        return self.pool.watch(future, most, over, self._link.stopping)

    def start_trial(
        self, trial: Trial, when_over: Callable[[Run[Outcome]], None] | None = None
    ) -> Run[Outcome]:
        """`trial.seconds` is its allowance. A trial of the shared folds adds a candidate."""
        dataset, stage = self.dataset, self._stage
        if earlier := self.checkpoints.take(stage, trial, dataset.splits.train_size):
            return self.pool.watch(earlier, 0.0, when_over)
        self.launched.append(trial.config)
        for fold in trial.folds:
            if fold.repeat == 0:  # made here once, rather than in every trial's process
                dataset.encoded(fold, signals_for(dataset, trial.config))
        stop = min(_STOP_AFTER * trial.seconds + 0.3, 0.92 * self.left() - 0.15)
        timed = replace(trial, seconds=stop, most_latency=self.serving.most_for_one)
        sent = self._dispatch.trial(dataset, timed)

        def over(run: Run[Outcome]) -> None:
            run.seconds *= sent.parallelism
            if run.result is None:
                self._learn_from_failure(dataset, stage, trial, run)
            else:
                done = Finished(stage, trial, run.result, *self._span(run))
                run.result = self._learn_from(dataset, done)
                self.checkpoints.save_trial(
                    done, self.candidates if trial.folds == self.folds else []
                )
            if when_over:
                when_over(run)

        kill = min(_KILL_AFTER * trial.seconds + 1.5, self.left())
        run = self.pool.watch(sent.future, kill, over, self._link.stopping)
        run.label, run.workers = trial.config.algorithm, sent.workers
        return run

    def run_at_once(self, trial: Trial) -> None:
        """In this process, for a trial that fits nothing."""
        started, outcome = self.clock.elapsed(), run_trial(self.dataset, trial)
        seconds = self.clock.elapsed() - started
        self._learn_from(self.dataset, Finished(self._stage, trial, outcome, started, seconds))

    def _learn_from_failure(
        self, dataset: Dataset, stage: str, trial: Trial, run: Run[Outcome]
    ) -> None:
        folds = len(trial.folds)
        self._record(stage, trial.config, self._span(run), "failed", folds, error=run.error)
        if run.future.cancelled():
            self.costs.observe(dataset, trial.config, folds, 2 * run.seconds)

    def _learn_from(self, dataset: Dataset, done: Finished) -> Outcome:
        """Returns the outcome with its candidate named."""
        trial, outcome, config = done.trial, done.outcome, done.trial.config
        folds, score = max(outcome.losses), done.score
        self.costs.observe(dataset, config, folds, done.seconds * (1 + outcome.ran_out_of_time / 2))
        if outcome.candidate and trial.folds == self.folds:
            name = f"{config.algorithm}_{len(self.trials) + 1}"
            candidate = replace(outcome.candidate, name=name, seconds=done.seconds)
            outcome, score = replace(outcome, candidate=candidate), candidate.score
            if candidate.loss < self.best.loss:
                self.say(f"{config.algorithm} leads, with {describe(self.validated, score)}")
            self.candidates.append(candidate)
        state: State = "done" if folds == len(trial.folds) else "stopped"
        self._record(done.stage, config, (done.started, done.seconds), state, folds, score)
        return outcome

    def _span(self, run: Run[Result]) -> tuple[float, float]:
        return run.started - self.clock.started, run.seconds

    def _record(
        self,
        stage: str,
        config: Config,
        span: tuple[float, float],
        state: State,
        folds: int = 1,
        score: float | None = None,
        error: str | None = None,
    ) -> None:
        rows = config.rows or len(self.dataset)
        features = max(1, round(config.params.get("keep", 1.0) * len(self.dataset.columns)))
        self.trials.append(
            TrialRecord(
                len(self.trials) + 1, stage, config.algorithm, config.settings, rows, features,
                folds, state, score, *span, error,
            )
        )  # fmt: skip

    def replace_candidate(self, old: Candidate, new: Candidate) -> None:
        self.candidates[self.candidates.index(old)] = new

    def deadline_in(self, seconds: float) -> Callable[[], float]:
        """A stage's own clock: a function that gives the seconds it has left."""
        end = time.monotonic() + seconds
        return lambda: min(end - time.monotonic(), self.left())
