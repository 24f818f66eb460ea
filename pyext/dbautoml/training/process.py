"""The training process: takes one order from `client`, carries it out, and answers."""

import os
import signal
import sys
import threading
import warnings
from multiprocessing.connection import Connection

from dbautoml.errors import AutoMLError
from dbautoml.training.request import receive_order


def _end_with_the_client() -> None:
    """A killed backend runs no clean-up, but its end of our standard input does close."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def main(channel: Connection) -> None:
    # A Postgres backend passes on blocked signals, which would disarm the trials' timers.
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    threading.Thread(target=_end_with_the_client, daemon=True).start()
    # Trials must not hold the channel open, or the client would not notice our death.
    os.register_at_fork(after_in_child=channel.close)
    warnings.simplefilter("ignore")

    from dbautoml.training import pipeline, planning

    order = receive_order(channel)
    try:
        if order.verb == "plan":
            channel.send(planning.plan(order.request))
        elif order.verb == "distil":
            from dbautoml.training import distillation

            channel.send(distillation.distil(order.blob, order.request, channel.send))
        else:
            channel.send(pipeline.fit(order.request, channel.send))
    except AutoMLError as error:
        channel.send(error)


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
