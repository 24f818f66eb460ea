"""The training process: takes one order from `client`, carries it out, and answers."""

import gc
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection

from dbautoml.errors import AutoMLError
from dbautoml.records import Progress
from dbautoml.training import pipeline, planning, replaying
from dbautoml.training.request import Order, receive_order


def _end_with_the_client() -> None:
    """A killed backend runs no clean-up, but its end of our standard input does close."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def _carry_out(order: Order, report: Callable[[Progress], None]) -> object:
    if order.verb == "plan":
        return planning.plan(order.request)
    if order.verb == "replay":
        return replaying.replay(order.recipe, order.request, report)
    if order.verb == "distil":
        from dbautoml.training import distillation  # loads the compiled scorer

        return distillation.distil(order.blob, order.request, report)
    return pipeline.fit(order.request, report)


def main(channel: Connection) -> None:
    # A Postgres backend passes on blocked signals, which would disarm the trials' timers.
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    threading.Thread(target=_end_with_the_client, daemon=True).start()
    # Trials must not hold the channel open, or the client would not notice our death.
    os.register_at_fork(after_in_child=channel.close)
    warnings.simplefilter("ignore")
    # Loading the libraries makes many objects and no garbage.
    gc.set_threshold(50_000)
    try:
        channel.send(_carry_out(receive_order(channel), channel.send))
    except AutoMLError as error:
        channel.send(error)


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
