"""The training process: takes one order from `client`, carries it out, and answers."""

import gc
import os
import signal
import sys
import threading
import time
import traceback
import warnings
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import NoReturn

from dbautoml.errors import AutoMLError
from dbautoml.training.request import Journal, Link, receive_order

# Against a busy database it gets about a tenth of a core's time, and so still makes progress.
_POLITE_NICENESS = 10


def _follow_the_client(stopping: threading.Event) -> None:
    """A killed backend runs no clean-up, but its end of our standard input does close."""
    while os.read(0, 1):
        stopping.set()
    _leave()


def _leave() -> NoReturn:
    """Ends the trials, reaps them, and exits with a status, not by a signal.

    In a container the postmaster adopts orphans, and restarts the server if one dies by a signal.
    """
    with suppress(ChildProcessError):
        while True:
            os.killpg(0, signal.SIGHUP)
            os.killpg(0, signal.SIGCONT)  # a stopped trial would never hear it
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                time.sleep(0.01)
    os._exit(1)


def _carry_out(channel: Connection, stopping: threading.Event, preload: str) -> object:
    import_module(preload)
    order = receive_order(channel)
    journal = None if order.saved is None else Journal(order.saved, channel.send)
    link = Link(channel.send, stopping, journal)
    return resolve_name(order.function)(order.request, link, *order.arguments)


def main(channel: Connection, polite: bool, preload: str) -> None:
    # A Postgres backend passes on blocked signals, which would disarm the trials' timers.
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGHUP, lambda *_: None)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    if polite:
        os.nice(_POLITE_NICENESS)
    stopping = threading.Event()
    threading.Thread(target=_follow_the_client, args=(stopping,), daemon=True).start()
    # Trials must not hold the channel open, or the client would not notice our death.
    os.register_at_fork(after_in_child=channel.close)
    warnings.simplefilter("ignore")
    # Loading the libraries makes many objects and no garbage.
    gc.set_threshold(50_000)
    try:
        channel.send(_carry_out(channel, stopping, preload))
    except AutoMLError as error:
        channel.send(error)


if __name__ == "__main__":
    try:
        main(Connection(int(sys.argv[3])), sys.argv[1] == "polite", sys.argv[2])
    except Exception:
        traceback.print_exc()
    _leave()
