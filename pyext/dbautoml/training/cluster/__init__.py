"""Runs trials on a Dask cluster. Only a fit with the option `scheduler` loads Dask."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dbautoml.errors import SetupError

if TYPE_CHECKING:
    from dbautoml.training.cluster.executor import ClusterExecutor
    from dbautoml.training.executor import ForkExecutor


def connect(address: str, local: ForkExecutor) -> ClusterExecutor:
    try:
        from dbautoml.training.cluster.executor import ClusterExecutor
    except ModuleNotFoundError as error:
        raise SetupError(
            f'The option "scheduler" needs Dask, and {error.name} is not installed',
            "Install dbautoml with the extra [cluster], where the fit runs and on every worker.",
        ) from error
    return ClusterExecutor(address, local)
