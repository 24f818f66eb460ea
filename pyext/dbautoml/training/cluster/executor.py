"""An executor whose calls run on Dask's workers, or here while the cluster has none."""

import threading
import time
from asyncio import CancelledError
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Any, ParamSpec, TypeVar

import distributed

from dbautoml import __version__
from dbautoml.errors import SetupError
from dbautoml.training.cluster import remote
from dbautoml.training.cluster.parcels import Packer
from dbautoml.training.executor import CallFailed, ForkExecutor

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_CONNECT_SECONDS = 5
_CENSUS_SECONDS = 0.5
_SLOWEST_BYTES_PER_SECOND = 2e6
_INSTALL_HINT = f"Install dbautoml {__version__} with the extra [cluster] on every worker."


class ClusterExecutor(Executor):
    """Dask runs a lost worker's calls again on the others. Cancelling a future kills its call."""

    def __init__(self, address: str, local: ForkExecutor) -> None:
        self._client, self._local = _connect(address), local
        self._packer = Packer()
        self._parcels: dict[int, distributed.Future[Any]] = {}
        self.threads = self._count_threads()
        threading.Thread(target=self._keep_count, daemon=True).start()

    def submit(
        self, fn: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Result]:
        call = partial(fn, *args, **kwargs)
        if not self.threads:
            return self._local.submit(call)
        return self._follow(lambda: [self._send(call)])

    def fan_out(
        self,
        first: Callable[[], object],
        others: Sequence[Callable[[Any], object]],
        join: Callable[..., Result],
    ) -> Future[Result]:
        """`join(a, *(other(a) for other in others))` for `a = first()`, on several workers."""

        def send() -> list[distributed.Future[Any]]:
            leading = self._send(first)
            parts = [leading, *(self._send(other, leading) for other in others)]
            return [*parts, self._send(join, *parts)]

        return self._follow(send)

    def _send(self, call: object, *arguments: object) -> distributed.Future[Any]:
        letter = self._packer.write(call)
        parcels = {number: self._parcel(number) for number in letter.parcels}
        task: distributed.Future[Any] = self._client.submit(
            remote.run, self._local, letter, parcels, *arguments, pure=False
        )
        return task

    def _parcel(self, number: int) -> distributed.Future[Any]:
        """Goes to one worker, from which the others fetch it; again only if all of them are gone.

        Dask's own broadcast never returns if a worker dies during it.
        """
        if number not in self._parcels or self._parcels[number].status != "finished":
            parcel = self._packer.parcel(number)
            patience = _CONNECT_SECONDS + parcel.nbytes / _SLOWEST_BYTES_PER_SECOND
            (self._parcels[number],) = self._client.sync(
                self._client.scatter, [parcel], hash=False, callback_timeout=patience
            )
        return self._parcels[number]

    def _follow(self, send: Callable[[], list[distributed.Future[Any]]]) -> Future[Any]:
        """A future for the last of the tasks."""
        future: Future[Any] = Future()
        try:
            tasks = send()
        except (OSError, RuntimeError, KeyError) as error:
            future.set_exception(CallFailed(f"the cluster did not take it: {error}"))
            return future
        tasks[-1].add_done_callback(partial(_settle, future))
        future.add_done_callback(lambda _: [task.release() for task in tasks])
        return future

    def _keep_count(self) -> None:
        while True:
            time.sleep(_CENSUS_SECONDS)
            self.threads = self._count_threads()

    def _count_threads(self) -> int:
        with suppress(OSError, RuntimeError, AttributeError):  # the scheduler has gone
            if self._client.status == "running":
                return sum(self._client.nthreads().values())
        return 0


def _connect(address: str) -> Any:
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SetupError(f'No Dask scheduler answers at "{address}"', str(error)) from error
    try:
        releases = client.run(remote.prepare)
    except (ImportError, AttributeError) as error:
        raise SetupError(f"A Dask worker cannot load dbautoml: {error}", _INSTALL_HINT) from error
    if not releases:
        raise SetupError(f'The Dask scheduler at "{address}" has no workers')
    for worker, release in releases.items():
        if release != __version__:
            raise SetupError(f"The Dask worker {worker} has dbautoml {release}", _INSTALL_HINT)
    return client


def _settle(future: Future[Any], task: distributed.Future[Any]) -> None:
    with suppress(InvalidStateError):  # cancelled meanwhile
        try:
            result = task.result()
        except (Exception, CancelledError) as error:
            future.set_exception(CallFailed(str(error) or "its worker was lost"))
        else:
            future.set_result(result)
