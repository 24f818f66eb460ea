"""What the training process is asked to do, and how it keeps in touch meanwhile."""

import pickle
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Protocol

import pyarrow as pa

from dbautoml.options import FitOptions
from dbautoml.records import Progress


class Timed(Protocol):
    @property
    def deadline(self) -> float: ...


@dataclass(frozen=True)
class FitRequest:
    """Rows and a deadline. Times are readings of `time.monotonic`, which processes share."""

    table: pa.Table
    target: str
    # The target column as the engine casts it to text, row for row: the classes' spelling.
    labels: pa.ChunkedArray
    target_type: str
    # The source's row count, which is more than the table's where it was sampled.
    source_rows: int
    options: FitOptions
    started: float
    # When the result must be back, leaving the caller its time to save it.
    deadline: float


@dataclass(frozen=True)
class Journal:
    """Where finished work is kept, so that a later attempt need not repeat it."""

    saved: Sequence[bytes]  # by earlier attempts, in order
    save: Callable[[bytes], None]


@dataclass(frozen=True)
class Link:
    """The training process's line to the caller."""

    report: Callable[[Progress], None]
    # Set when the caller wants the best result so far, now.
    stopping: threading.Event = field(default_factory=threading.Event)
    journal: Journal | None = None


@dataclass(frozen=True)
class Order:
    """The call `function(request, link, *arguments)`."""

    function: str  # by its full name, since the caller must not import it
    request: Timed
    arguments: tuple[object, ...] = ()
    saved: Sequence[bytes] | None = None  # None where there is no journal


def send_order(channel: Connection, order: Order) -> None:
    """Send the table's buffers as they are, so that the database's process copies none."""
    buffers: list[pickle.PickleBuffer] = []
    outline = pickle.dumps(order, protocol=5, buffer_callback=buffers.append)
    channel.send((outline, len(buffers)))
    for buffer in buffers:
        channel.send_bytes(buffer.raw())


def receive_order(channel: Connection) -> Order:
    outline, count = channel.recv()
    order: Order = pickle.loads(outline, buffers=[channel.recv_bytes() for _ in range(count)])
    return order
