"""Where a fit's calls run: in forks on this machine, or on a cluster."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from dbautoml.options import FitOptions
from dbautoml.training import cluster
from dbautoml.training.data.dataset import Dataset
from dbautoml.training.executor import ForkExecutor
from dbautoml.training.limits import default_memory, worker_count
from dbautoml.training.pool import Pool
from dbautoml.training.trials import (
    Outcome,
    Trial,
    join_folds,
    run_first_fold,
    run_later_fold,
    run_trial,
)

Result = TypeVar("Result")

_LEAST_TRIAL_MEMORY = 512 * 2**20
# Shorter trials would spend longer on the network than their folds gain from running apart.
_WORTH_SPREADING_SECONDS = 1.0


@dataclass(frozen=True)
class Sent:
    future: Future[Outcome]
    workers: int = 1
    # The workers' time over the time that passes.
    parallelism: float = 1.0


class Dispatch:
    def __init__(self, options: FitOptions, budget: float) -> None:
        self._threads = worker_count(options.threads)
        # About half of the cap is the shared data and the candidates.
        memory = (options.memory or default_memory()) // (2 * self._threads)
        self._local = ForkExecutor(max(memory, _LEAST_TRIAL_MEMORY), lifetime=budget + 60)
        address = options.scheduler
        self._cluster = None if address is None else cluster.connect(address, self._local)
        self.pool = Pool(self._local, self._workers)

    def call(self, call: Callable[[], Result]) -> Future[Result]:
        return (self._cluster or self._local).submit(call)

    def trial(self, dataset: Dataset, trial: Trial) -> Sent:
        """On one worker; or, where a large cluster has room, its later folds on one each."""
        folds, config = len(trial.folds), trial.config
        has_room = self.pool.workers >= 2 * folds and self.pool.free >= folds - 1
        is_long = folds > 2 and trial.seconds > _WORTH_SPREADING_SECONDS and not trial.scouting
        if not (self._cluster and self._cluster.threads and has_room and is_long):
            return Sent(self.call(partial(run_trial, dataset, trial)))
        future = self._cluster.fan_out(
            partial(run_first_fold, dataset, replace(trial, seconds=trial.seconds / folds)),
            [partial(run_later_fold, dataset, config, fold) for fold in trial.folds[1:]],
            partial(join_folds, dataset, config),
        )
        return Sent(future, folds - 1, folds / 2)

    def _workers(self) -> int:
        return (self._cluster and self._cluster.threads) or self._threads
