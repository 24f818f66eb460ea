"""Lets a job's fit go on where an earlier attempt stopped, on that attempt's rows.

A job's first checkpoint tells its rows, and the others are the trainer's.
"""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from dbautoml.analysis.fingerprint import Hashes, hash_rows, recover
from dbautoml.messages import Notice
from dbautoml.session import Background, Session
from dbautoml.training.request import FitRequest, Journal
from dbautoml.workflows.reading import TrainingRows

if TYPE_CHECKING:
    from dbautoml.forecasting.request import ForecastRequest

_Request = TypeVar("_Request", FitRequest, "ForecastRequest")

# What a resumed fit has left at least: of its budget, and in all.
_LEAST_SHARE, _LEAST_SECONDS = 0.2, 10


def rejoin(session: Session, job: Background, rows: TrainingRows) -> tuple[TrainingRows, Journal]:
    hashes = hash_rows(rows.request.table)
    first, *saved = job.checkpoints() or [b""]
    if saved and (earlier := _earlier_rows(rows, hashes, np.frombuffer(first, "<u8"))):
        request = _with_less_time(earlier.request, job.spent_seconds)
        return replace(earlier, request=request), Journal(saved, job.save_checkpoint)
    return rows, _afresh(session, job, hashes.astype("<u8").tobytes(), had_work=bool(saved))


def rejoin_whole(
    session: Session, job: Background, request: _Request, fingerprint: str
) -> tuple[_Request, Journal]:
    """For a fit that needs every row of its source, and so goes on only if none has changed."""
    first, *saved = job.checkpoints() or [b""]
    if saved and first == fingerprint.encode():
        return _with_less_time(request, job.spent_seconds), Journal(saved, job.save_checkpoint)
    return request, _afresh(session, job, fingerprint.encode(), had_work=bool(saved))


def _afresh(session: Session, job: Background, first: bytes, *, had_work: bool) -> Journal:
    if had_work:
        session.report(Notice("Rows that the job had read have changed, so it started afresh."))
    job.start_afresh()
    job.save_checkpoint(first)
    return Journal([], job.save_checkpoint)


def _earlier_rows(rows: TrainingRows, hashes: Hashes, wanted: Hashes) -> TrainingRows | None:
    """In their old order. A live table will have gained rows, and these are left out."""
    if np.array_equal(hashes, wanted):
        return rows
    request, width = rows.request, rows.request.table.num_columns
    labelled = request.table.append_column("automl_label", request.labels)
    found = recover(wanted, labelled.to_batches(), width).rows
    if found is None:
        return None
    request = replace(
        request,
        table=found.remove_column(width),
        labels=found.column(width),
        source_rows=request.source_rows - len(hashes) + len(found),
    )
    return replace(rows, request=request, counted=False)


def _with_less_time(request: _Request, spent: float) -> _Request:
    """Earlier attempts count against the budget, but leave enough of it to conclude."""
    least = max(_LEAST_SHARE * (request.deadline - request.started), _LEAST_SECONDS)
    spent = max(0, min(spent, request.deadline - time.monotonic() - least))
    return replace(request, started=request.started - spent, deadline=request.deadline - spent)
