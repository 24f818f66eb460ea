"""What runs on a Dask worker: each call in a fork, as it would on the fit's own machine."""

import warnings
from collections.abc import Mapping
from concurrent.futures import wait

from distributed import get_worker

from dbautoml import __version__
from dbautoml.training import algorithms
from dbautoml.training.cluster.parcels import Letter, Parcel
from dbautoml.training.executor import FORKING, ForkExecutor

_POLL_SECONDS = 0.1


def prepare() -> str:
    """Loads the learners, or every fork would. Returns this machine's release."""
    with FORKING:  # a fork must not copy a half-loaded module
        for name in algorithms.names():
            algorithms.load(name)
    return __version__


def run(
    executor: ForkExecutor, letter: Letter, parcels: Mapping[int, Parcel], *arguments: object
) -> object:
    prepare()

    def call() -> object:
        warnings.simplefilter("ignore")  # in the fork alone, as in the fit's own process
        return letter.open(parcels)(*arguments)

    future = executor.submit(call)
    worker = get_worker()
    key = worker.get_current_task()
    while not wait([future], _POLL_SECONDS).done:
        # Dask cannot stop a running task. It only marks it, once nobody wants the result.
        task = worker.state.tasks.get(key)
        if (task is None or task.state == "cancelled") and future.cancel():
            return None
    return future.result()
