"""Stage 1: from the request's raw table to a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbautoml.errors import DataError
from dbautoml.manifest import Column
from dbautoml.options import FitOptions
from dbautoml.scoring.columns import ReadColumn, as_text, plain, read_column
from dbautoml.scoring.model import Floats
from dbautoml.text.planning import holdout_parts
from dbautoml.training.data.columns import RawColumn, Verdict, judge
from dbautoml.training.data.dataset import PROBE_ROWS, Dataset
from dbautoml.training.data.signals import SignalMaker
from dbautoml.training.data.splits import Splits, as_codes, group_copies
from dbautoml.training.data.target import Rows, Target, read_target
from dbautoml.training.limits import worker_count
from dbautoml.training.request import FitRequest

_FEWEST_FOR_HOLDOUT = 8_000


@dataclass(frozen=True)
class Reading:
    """The table as understood, before any feature is made."""

    rows: Rows  # those of the request that have a target
    table: pa.Table  # the same rows
    target: Target
    verdicts: tuple[Verdict, ...]
    columns: tuple[Column, ...]
    values: tuple[ReadColumn, ...]
    splits: Splits


def read_table(request: FitRequest) -> Reading:
    target, rows = read_target(request)
    table = request.table if len(rows) == request.table.num_rows else request.table.take(rows)
    options = request.options
    verdicts, values = [], []
    for name, array in zip(table.column_names, table.columns, strict=True):
        if name != request.target:
            verdict, read = _read_column(RawColumn(name, array, request.source_rows), options)
            verdicts.append(verdict)
            values += [] if read is None else [read]
    absent = [name for name in options.exclude if name not in table.column_names]
    verdicts += [Verdict(name, "other", None, _EXCLUDED) for name in absent]
    columns = tuple(verdict.column for verdict in verdicts if verdict.column)
    splits = _split(request, table, target, columns, values)
    return Reading(rows, table, target, tuple(verdicts), columns, tuple(values), splits)


def make_dataset(reading: Reading) -> Dataset:
    probe = _make_probe(reading)
    with_probe = [
        _concatenate(values, read_column(probe[column.name], column))
        for column, values in zip(reading.columns, reading.values, strict=True)
    ]
    texts = {at: with_probe[at] for at, each in enumerate(reading.columns) if each.kind == "text"}
    dataset = Dataset(reading.columns, reading.target, reading.splits, probe, texts=texts)
    maker = SignalMaker(dataset, with_probe)
    maker.add_columns()
    return maker.finish()


_EXCLUDED = 'is in the option "exclude"'


def _read_column(raw: RawColumn, options: FitOptions) -> tuple[Verdict, ReadColumn | None]:
    verdict = judge(raw, None if raw.name in options.exclude else options.types.get(raw.name))
    set_aside = {options.weight: "is the rows' weight", options.group: "is the rows' group"}
    if reason := _EXCLUDED if raw.name in options.exclude else set_aside.get(raw.name):
        return replace(verdict, column=None, reason=reason, doubt=None, guessed=False), None
    if verdict.column is None:
        return verdict, None
    values = read_column(raw.array, verdict.column)
    if _is_constant(values):
        return replace(verdict, column=None, reason="has the same value in every row"), None
    return verdict, values


def _is_constant(values: ReadColumn) -> bool:
    if isinstance(values, pa.Array):
        return bool(pc.all(pc.equal(values, values[0])).as_py())
    return bool((values == values[0]).all() or np.isnan(values).all())


def _split(
    request: FitRequest,
    table: pa.Table,
    target: Target,
    columns: Sequence[Column],
    values: Sequence[ReadColumn],
) -> Splits:
    options = request.options
    if options.group is None:
        groups = group_copies(values, len(target))
    else:
        groups = _read_groups(table, options.group)
    times = None if options.time is None else _read_times(table, options.time)
    core_seconds = (request.deadline - request.started) * worker_count(options.threads)
    count, holdout = _choose_folds(target, len(values), core_seconds)
    texts = [read for column, read in zip(columns, values, strict=True) if column.kind == "text"]
    if texts and (parts := holdout_parts(texts, options, core_seconds)):
        count, holdout = parts, True
    if options.folds is not None:
        count, holdout = (count, True) if options.folds == 1 else (options.folds, False)
    holdout = holdout or times is not None or "bagging" in options.skip
    count = max(2, min(count, len(np.unique(groups))))
    return Splits(target, groups, count, holdout, options.seed, times)


def _choose_folds(target: Target, columns: int, core_seconds: float) -> tuple[int, bool]:
    """How many folds, and whether only one of them is affordable."""
    rows = len(target)
    one_fit = 1.6e-6 * rows * (columns + 15) * target.width * max(1, rows / 40_000) ** 0.5
    fits = core_seconds / one_fit
    if rows >= _FEWEST_FOR_HOLDOUT and fits < 25:
        return int(np.clip(rows // 4_000, 6, 20)), True
    return (3 if fits < 10 else 5), False


def _read_groups(table: pa.Table, name: str) -> Rows:
    """Each key is a group, and so is each row that has none."""
    keys = as_text(table[name])
    codes = as_codes(keys)
    groups = np.where(np.asarray(keys.is_null()), len(codes) + np.arange(len(codes)), codes)
    if (groups == groups[0]).all():
        raise DataError(f'The group "{name}" has only one value, so no group can be held out')
    return groups


def _read_times(table: pa.Table, name: str) -> Floats:
    raw = RawColumn(name, table[name], table.num_rows)
    verdict = judge(raw, None)
    # A row number orders rows too, though it is no feature.
    column = verdict.column if verdict.type in ("date", "number") else judge(raw, "number").column
    times = np.asarray(read_column(raw.array, column)) if column else np.empty(0)
    if len(np.unique(times[~np.isnan(times)])) < 2:
        raise DataError(f'The time "{name}" must hold at least two different dates or numbers')
    return times


def _make_probe(reading: Reading) -> pa.Table:
    """Real rows; in the later half, values turn NULL or unseen. The last row is all NULL."""
    generator = np.random.default_rng(0)
    rows = generator.integers(len(reading.target), size=PROBE_ROWS)
    chance = np.where(np.arange(PROBE_ROWS) < PROBE_ROWS // 2, 0.0, 0.2)
    arrays = []
    for column in reading.columns:
        null = generator.random(PROBE_ROWS) < chance
        null[-1] = True
        array = plain(reading.table[column.name]).take(pa.array(rows, mask=null))
        if column.kind in ("category", "text"):
            unseen = ~null & (generator.random(PROBE_ROWS) < chance)
            array = pc.if_else(unseen, "\N{REPLACEMENT CHARACTER}unseen", as_text(array))
        arrays.append(array)
    if not arrays:  # a table needs a column to have rows
        return pa.table({"row": rows})
    return pa.table(arrays, names=[column.name for column in reading.columns])


def _concatenate(first: ReadColumn, second: ReadColumn) -> ReadColumn:
    if isinstance(first, pa.Array):
        return pa.concat_arrays([first, pa.array(second).cast(first.type)])
    return np.concatenate([first, second])
