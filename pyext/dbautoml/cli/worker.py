"""`dbautoml worker`."""

import logging
import signal
from typing import Annotated

import typer

from dbautoml.cli.terminal import command
from dbautoml.errors import InvalidArgument


def worker(
    url: Annotated[str, typer.Argument(envvar="DBAUTOML_URL", help="A postgresql:// URL.")],
    once: Annotated[bool, typer.Option("--once", help="Stop when the queue is empty.")] = False,
    lease: Annotated[
        float,
        typer.Option(min=2, help="Seconds of silence after which other workers take its job."),
    ] = 60,
) -> None:
    """Run a Postgres database's queued jobs. Stopping it puts its job back in the queue."""
    with command():
        if not url.startswith(("postgresql://", "postgres://")):
            raise InvalidArgument(
                "A worker takes a postgresql:// URL",
                "On DuckDB, a job runs in the process that queued it.",
            )
        from dbautoml.engines.postgres.worker import Worker

        logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
        logging.getLogger("dbautoml").setLevel(logging.INFO)
        serving = Worker(url, lease)

        def stop(number: int, frame: object) -> None:
            signal.signal(number, signal.SIG_DFL)  # A second signal does not wait.
            serving.stopping.set()

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        serving.serve(once=once)
