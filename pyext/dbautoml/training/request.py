"""What the training process is asked to do."""

from dataclasses import dataclass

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
