"""What the training process is asked to do."""

import pickle
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Literal

import pyarrow as pa

from dbautoml.options import FitOptions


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
class Order:
    verb: Literal["fit", "plan", "distil", "replay"]
    request: FitRequest
    blob: bytes = b""  # the model to distil
    recipe: str = ""  # the fit to replay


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
