"""Reads a source for training: all of it, or a uniform sample, within a share of the budget."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dbautoml.errors import DataError
from dbautoml.limits import MAX_CLASSES
from dbautoml.options import FitOptions, asks_for_numbers
from dbautoml.records import FeatureRecord, Finding, Progress
from dbautoml.scoring.columns import plain
from dbautoml.scoring.label_sets import LabelSets
from dbautoml.session import Scan, Session, Source, SourceColumn
from dbautoml.training.limits import row_cap
from dbautoml.training.request import FitRequest
from dbautoml.workflows.thinning import Thinner

# The most of the budget that counting may take, and the point at which reading stops.
_COUNTING, _READING = 0.15, 0.45
# The training process takes this long to start, so a shorter read would save nothing.
_LEAST_READING_SECONDS = 1
_SECONDS_BETWEEN_REPORTS = 2
# Typing and binning a column takes about a millisecond, however few its rows.
_COLUMNS_PER_SECOND, _FEWEST_COLUMNS = 300, 1_600
_NO_TIME = "was not read, for lack of time"
# The cap on rows has room for so many classes.
_FEW_CLASSES = 12
_SETS_TO_JUDGE = 10_000


@dataclass(frozen=True)
class TrainingRows:
    request: FitRequest
    findings: tuple[Finding, ...]
    counted: bool  # whether the request's `source_rows` is exact
    unread: tuple[FeatureRecord, ...] = ()


def read_for_training(
    session: Session, source: Source, target: SourceColumn, options: FitOptions, seconds: float
) -> TrainingRows:
    columns, unread = _columns_to_read(source, target, options, seconds)
    count_by = time.monotonic() + _COUNTING * max(seconds, 2)
    total = session.count(source, count_by)
    counted = time.monotonic() < count_by
    cap = row_cap(len(columns), seconds, options.memory)
    scan = Scan(columns, labels=target, share=min(1, cap / max(total, 1)), seed=options.seed)
    thinner = Thinner(options, seconds)
    complete = _read(session, source, scan, seconds, 2 * cap, thinner)
    table, has_all = thinner.finish()
    if (kept := _rows_for_classes(table, target, options)) is not None:
        table, has_all, total = table.take(kept), False, max(total, len(table))
    whole = complete and has_all and scan.share == 1
    request = FitRequest(
        table=table.remove_column(len(columns)),
        target=target.name,
        labels=table.column(len(columns)),
        target_type=target.type,
        source_rows=len(table) if whole else max(total, len(table)),
        options=options,
        started=session.started,
        deadline=session.started + seconds - _saving_seconds(seconds),
    )
    findings: tuple[Finding, ...] = () if complete else (_cut_short(source, len(table)),)
    findings += (_too_wide(source, len(unread)),) if unread else ()
    left_out = tuple(FeatureRecord(each.name, "other", False, _NO_TIME) for each in unread)
    return TrainingRows(request, findings, counted or whole, left_out)


def _columns_to_read(
    source: Source, target: SourceColumn, options: FitOptions, seconds: float
) -> tuple[Sequence[SourceColumn], Sequence[SourceColumn]]:
    """Those to read, and those that the budget has no time for."""
    needed = {target.name, options.weight, options.group, options.time}
    excluded = set(options.exclude) - needed
    wanted = [column for column in source.columns if column.name not in excluded]
    most = max(_FEWEST_COLUMNS, int(_COLUMNS_PER_SECOND * seconds))
    first, rest = wanted[:most], wanted[most:]
    return first + [c for c in rest if c.name in needed], [c for c in rest if c.name not in needed]


def _read(
    session: Session, source: Source, scan: Scan, seconds: float, most: int, thinner: Thinner
) -> bool:
    """Hands the batches over, and says whether the scan reached its end."""
    rows, reported = 0, time.monotonic()
    stop = max(session.started + _READING * seconds, reported + _LEAST_READING_SECONDS)
    with closing(session.batches(source, scan)) as stream:
        for batch in stream:
            thinner.add(batch)
            rows += len(batch)
            now = time.monotonic()
            if now > stop or rows > most:
                return next(stream, None) is None
            if now - reported > _SECONDS_BETWEEN_REPORTS:
                session.report(
                    Progress("read", f"{rows:,} rows", (now - session.started) / seconds)
                )
                reported = now
    if not rows:
        raise DataError(f'"{source.name}" has no rows')
    return True


def _rows_for_classes(
    table: pa.Table, target: SourceColumn, options: FitOptions
) -> NDArray[np.intp] | None:
    """A sample, with every label in it, where a number for each row and class would not fit."""

    def most_rows(classes: int) -> int:
        return row_cap(table.num_columns + classes, math.inf, options.memory)

    if asks_for_numbers(options) or len(table) <= most_rows(MAX_CLASSES):
        return None
    labels = plain(table.columns[-1])
    if target.family == "other" or options.task == "multilabel":
        some = labels.take(np.arange(0, len(labels), len(labels) // _SETS_TO_JUDGE + 1))
        classes, firsts = len(LabelSets.read(target.name, some).labels), np.zeros(0, np.intp)
    elif target.family == "text" or options.task or options.metric:
        codes = labels.dictionary_encode(null_encoding="encode").indices
        firsts = np.unique(np.asarray(codes), return_index=True)[1]
        classes = len(firsts)
    else:
        return None
    # Past the limit the fit is refused, and must see every class in order to say so.
    if not _FEW_CLASSES < classes <= MAX_CLASSES + 1 or len(table) <= most_rows(classes):
        return None
    generator = np.random.default_rng(options.seed)
    return np.union1d(firsts, generator.choice(len(table), most_rows(classes), replace=False))


def _saving_seconds(seconds: float) -> float:
    return min(0.1 + 0.01 * seconds, 3, seconds / 4)


def _too_wide(source: Source, unread: int) -> Finding:
    seconds = math.ceil(len(source.columns) / _COLUMNS_PER_SECOND)
    message = (
        f'The budget left no time for the last {unread:,} columns of "{source.name}". '
        f"With {seconds} s or more, all are read."
    )
    return Finding("unread_columns", "warning", None, message)


def _cut_short(source: Source, rows: int) -> Finding:
    message = (
        f'Reading "{source.name}" took too much of the budget, so the model saw only the first '
        f"{rows:,} rows that were read. Give it more time, or copy the rows into a table."
    )
    return Finding("partial_read", "warning", None, message)
