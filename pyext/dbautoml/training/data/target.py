"""Reads the target: the task, the classes and the metric."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

from dbautoml.errors import DataError, InvalidArgument, LimitExceeded, nearest
from dbautoml.limits import MAX_CLASSES, MAX_LABEL_LENGTH
from dbautoml.manifest import Column, Task, ValueKind
from dbautoml.metrics import DEFAULT_METRICS, METRICS, Metric, find_metric
from dbautoml.options import FitOptions, asks_for_numbers
from dbautoml.scoring.columns import (
    as_text,
    is_blank,
    is_filled,
    parse_numbers,
    plain,
    read_column,
)
from dbautoml.scoring.label_sets import LabelSets
from dbautoml.scoring.model import Floats
from dbautoml.training.data.columns import RawColumn, judge
from dbautoml.training.request import FitRequest

Rows = NDArray[np.intp]

_POSITIVE_WORDS = ("true", "t", "yes", "y", "1", "1.0")
# "A few integers, each repeated" are classes; more, or rarer ones, are a quantity.
MOST_INTEGER_CLASSES = 12
_LARGEST_NUMBER = 1e100


@dataclass(frozen=True)
class Target:
    name: str
    task: Task
    metric: Metric
    kind: ValueKind
    sql_type: str
    classes: tuple[str, ...]
    values: Floats  # the numbers, or the classes' positions; for multilabel, a 0/1 matrix
    weight: Floats  # with a mean of 1
    weighted: bool = False

    def __len__(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return len(self.classes) if self.task in ("multiclass", "multilabel") else 1

    @property
    def is_multilabel(self) -> bool:
        return self.task == "multilabel"

    @cached_property
    def labels(self) -> Rows:
        """Each row's class. Of a set it is the rarest, and one past the last for an empty set."""
        if not self.is_multilabel:
            return self.values.astype(np.intp)
        by_rarity = np.argsort(self.values.sum(axis=0), kind="stable")
        rarest = by_rarity[(self.values > 0)[:, by_rarity].argmax(axis=1)]
        return np.where(self.values.any(axis=1), rarest, self.width)

    @cached_property
    def strata(self) -> Rows:
        """The classes, or a number's deciles: what samples and folds keep in proportion."""
        if self.classes:
            return self.labels
        return np.searchsorted(np.quantile(self.values, np.arange(1, 10) / 10), self.values)

    def take(self, rows: Rows | slice) -> "Target":
        return replace(self, values=self.values[rows], weight=self.weight[rows])

    def matrix(self) -> Floats:
        """What a perfect member would output, as (rows, width)."""
        if self.task == "multiclass":
            return np.asarray(self.labels[:, None] == np.arange(self.width), np.float64)
        return self.values if self.is_multilabel else self.values[:, None]

    def mean(self) -> Floats:
        """The best constant output. No class's share is zero."""
        if not self.classes:
            return np.array([self._centre()])
        if self.is_multilabel:
            return np.asarray((self.weight @ self.values + 1e-3) / (self.weight.sum() + 2e-3))
        counts = np.bincount(self.labels, self.weight, len(self.classes)) + 1e-3
        shares: Floats = counts / counts.sum()
        return shares[-self.width :]

    def _centre(self) -> float:
        if self.metric.name == "mae":
            return float(np.quantile(self.values, 0.5, weights=self.weight, method="inverted_cdf"))
        if self.metric.name == "rmsle":
            return float(np.expm1(np.average(np.log1p(self.values), weights=self.weight)))
        return float(np.average(self.values, weights=self.weight))


def read_target(request: FitRequest) -> tuple[Target, Rows]:
    """The target of the rows that have one, and those rows' positions in the table."""
    name, options = request.target, request.options
    array = plain(request.table[name])
    if not len(array):
        raise DataError("The source has no rows")
    if request.target_type.endswith("]") or options.task == "multilabel":
        return _read_label_sets(request)
    if types.is_nested(array.type) or types.is_binary(array.type):
        raise DataError(f'The target "{name}" is of type {request.target_type}', _TYPE_HINT)
    if request.target_type.lower().startswith("interval"):
        array, options = _as_seconds(name, array, options)
    numbers = _as_numbers(name, array, options)
    present = np.isfinite(numbers) if numbers is not None else is_filled(array)
    rows, weight = _usable_rows(request, present)
    kept = array.take(rows)
    task = _choose_task(name, kept, None if numbers is None else numbers[rows], options)
    classes: tuple[str, ...]
    if task == "regression":
        if numbers is None:
            raise DataError(f'Regression needs numbers, and the target "{name}" holds none')
        classes, values = (), _checked_numbers(name, numbers[rows], options)
    else:
        spellings = plain(request.labels).take(rows)
        _check_length(name, pc.max(pc.utf8_length(spellings)).as_py())
        classes, values = _read_classes(kept, spellings, task, options)
    kind = "float" if task == "regression" and _kind(array) == "text" else _kind(array)
    target = Target(
        name, task, _choose_metric(task, options), kind, request.target_type, classes, values,
        weight, weighted=options.weight is not None,
    )  # fmt: skip
    return target, rows


def _usable_rows(request: FitRequest, present: NDArray[np.bool_]) -> tuple[Rows, Floats]:
    """Those with a target and a weight, and their weights."""
    weight = _read_weights(request)
    rows = np.flatnonzero(present & (weight > 0))
    if not len(rows):
        cause = "has a weight of zero" if present.any() else "is NULL"
        raise DataError(f'The target "{request.target}" {cause} in every row')
    return rows, weight[rows] / weight[rows].mean()


def _read_label_sets(request: FitRequest) -> tuple[Target, Rows]:
    name, options = request.target, request.options
    if options.task not in (None, "multilabel") or options.positive is not None:
        asked = 'The option "positive"' if options.positive else f'The task "{options.task}"'
        raise InvalidArgument(f'{asked} does not suit "{name}", which holds sets of labels')
    sets = LabelSets.read(name, request.labels)
    rows, weight = _usable_rows(request, sets.present)
    sets = sets.take(rows)
    if len(set(sets.distinct)) == 1:
        hint = "A model needs rows with at least two different sets."
        raise DataError(f'The target "{name}" has the same labels in every row', hint)
    if len(labels := sets.labels) > MAX_CLASSES:
        message = (
            f'The target "{name}" has {len(labels):,} labels, and the limit is {MAX_CLASSES:,}'
        )
        raise LimitExceeded(message, "Leave out the rare ones.")
    _check_length(name, max(map(len, labels)))
    are_numbers = all(re.fullmatch("0|-?[1-9][0-9]{0,17}", label) for label in labels)
    classes = tuple(sorted(labels, key=int) if are_numbers else sorted(labels))
    values = sets.matrix({label: at for at, label in enumerate(classes)}, len(classes))
    metric, weighted = _choose_metric("multilabel", options), options.weight is not None
    return Target(
        name, "multilabel", metric, "text", request.target_type, classes, values, weight, weighted
    ), rows


_TYPE_HINT = "A target holds numbers, text, booleans, or lists of labels."
_DATE_HINT = (
    'Predict the days from another date to it, or pass {"task": "multiclass"} if they are labels.'
)


def _check_length(name: str, longest: int) -> None:
    if longest > MAX_LABEL_LENGTH:
        raise LimitExceeded(
            f'The target "{name}" has a label of {longest:,} characters, and the limit is '
            f"{MAX_LABEL_LENGTH:,}",
            "A model chooses among labels, and does not write text.",
        )


def _as_seconds(name: str, array: pa.Array, options: FitOptions) -> tuple[pa.Array, FitOptions]:
    """An interval is always a quantity, since its spelling depends on the session."""
    if options.task not in (None, "regression"):
        message = f'The task "{options.task}" does not suit "{name}", which holds intervals'
        raise InvalidArgument(message, "Cast it to text to predict it as a label.")
    seconds = pa.array(read_column(array, Column(name, "number")))
    return seconds, replace(options, task="regression")


def _is_date(array: pa.Array) -> bool:
    return bool(types.is_date(array.type) or types.is_timestamp(array.type))


def _kind(array: pa.Array) -> ValueKind:
    if types.is_boolean(array.type):
        return "boolean"
    if types.is_integer(array.type):
        return "integer"
    return "float" if types.is_floating(array.type) or types.is_decimal(array.type) else "text"


def _as_numbers(name: str, array: pa.Array, options: FitOptions) -> Floats | None:
    """The target as numbers, where it holds them or the options say that it does."""
    if _kind(array) != "text":
        return np.asarray(read_column(array, Column(name, "number")))
    if not asks_for_numbers(options):
        return None
    if _is_date(array):
        message = f'Regression needs numbers, and the target "{name}" holds dates'
        raise DataError(message, _DATE_HINT)
    column = judge(RawColumn(name, array, len(array)), "number").column
    return np.asarray(read_column(array, column or Column(name, "number")))


def _read_weights(request: FitRequest) -> Floats:
    name = request.options.weight
    if name is None:
        return np.ones(request.table.num_rows)
    weights = np.asarray(read_column(request.table[name], Column(name, "number")))
    if unusable := int((~(weights >= 0)).sum()):
        raise DataError(f'The weight "{name}" is NULL or negative in {unusable:,} rows')
    return weights


def _choose_task(name: str, array: pa.Array, numbers: Floats | None, options: FitOptions) -> Task:
    # As doubles, neighbouring integers past 2**53 would be one value.
    is_exact = types.is_integer(array.type) or types.is_decimal(array.type)
    distinct = len(pc.unique(array) if numbers is None or is_exact else np.unique(numbers))
    if distinct == 1:
        raise DataError(
            f"The target \"{name}\" has only one value, '{as_text(array[:1])[0]}'",
            "A model needs rows with at least two different values.",
        )
    task = options.task or _guess_task(distinct, numbers, options)
    if task == "binary" and distinct > 2:
        raise DataError(f'A binary target has two values, and "{name}" has {distinct:,}')
    if task == "multiclass" and options.task is None and numbers is None:
        _refuse_quantities_as_classes(name, array, distinct)
    if task == "multiclass" and distinct > MAX_CLASSES:
        raise LimitExceeded(
            f'The target "{name}" has {distinct:,} classes, and the limit is {MAX_CLASSES:,}',
            'Merge the rare ones, or pass {"task": "regression"} if it is a quantity.',
        )
    return "binary" if task == "multiclass" and distinct == 2 else task


def _guess_task(distinct: int, numbers: Floats | None, options: FitOptions) -> Task:
    if asks_for_numbers(options):
        return "regression"
    if distinct == 2:
        return "binary"
    if numbers is None or options.metric:
        return "multiclass"
    values, counts = np.unique(numbers, return_counts=True)
    few_integers = distinct <= MOST_INTEGER_CLASSES and (values == np.round(values)).all()
    # One stray row does not make a quantity of labels, but a count's thin tail does.
    repeated = (counts == 1).sum() <= 1 and np.median(counts) >= 3
    return "multiclass" if few_integers and repeated else "regression"


def _refuse_quantities_as_classes(name: str, array: pa.Array, distinct: int) -> None:
    """Many dates, or text of many numbers, were surely not meant as that many classes."""
    if _is_date(array) and distinct > MOST_INTEGER_CLASSES:
        raise DataError(f'The target "{name}" holds {distinct:,} different dates', _DATE_HINT)
    if distinct > min(max(50, len(array) // 2), MAX_CLASSES):
        words = pc.unique(as_text(array))
        if np.isfinite(parse_numbers(words, False))[~is_blank(words)].all():
            raise DataError(
                f'The target "{name}" is text that holds {distinct:,} different numbers',
                'Pass {"task": "regression"}, or {"task": "multiclass"} if they are labels.',
            )


def _checked_numbers(name: str, numbers: Floats, options: FitOptions) -> Floats:
    if np.abs(numbers).max() > _LARGEST_NUMBER:
        raise DataError(f'The target "{name}" has values beyond {_LARGEST_NUMBER:g}')
    if options.metric == "rmsle" and numbers.min() < 0:
        raise DataError(f'The metric "rmsle" needs a target without negatives; "{name}" has some')
    if options.positive is not None:
        raise InvalidArgument(f'The option "positive" needs a binary target; "{name}" is a number')
    return numbers


def _read_classes(
    array: pa.Array, spellings: pa.Array, task: Task, options: FitOptions
) -> tuple[tuple[str, ...], Floats]:
    """The classes in order, spelled as the engine does, and each row's position among them."""
    codes = as_text(array).dictionary_encode().indices.to_numpy()
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    names: list[str] = spellings.take(first).to_pylist()
    keys = names if _kind(array) == "text" else array.take(first).to_pylist()
    order = sorted(range(len(names)), key=keys.__getitem__)
    if task == "binary":
        positive = _positive([names[at] for at in order], counts[order], options.positive)
        order.sort(key=lambda at: names[at] == positive)
    elif options.positive is not None:
        raise InvalidArgument(f'The option "positive" needs two classes, not {len(names)}')
    return tuple(names[at] for at in order), np.argsort(order)[codes].astype(np.float64)


def _positive(names: list[str], counts: Rows, asked: str | None) -> str:
    if asked is not None:
        matches = [name for name in names if name == asked] or [
            name for name in names if name.casefold() in (asked.casefold(), f"{asked}.0")
        ]
        if len(matches) != 1:
            hint = nearest(asked, names) or f"The classes are '{names[0]}' and '{names[1]}'."
            raise InvalidArgument(f"The positive class '{asked}' is not in the target", hint)
        return matches[0]
    conventional = [name for name in names if name.strip().casefold() in _POSITIVE_WORDS]
    return conventional[0] if len(conventional) == 1 else names[int(counts[1] <= counts[0])]


def _choose_metric(task: Task, options: FitOptions) -> Metric:
    metric = find_metric(options.metric or DEFAULT_METRICS[task])
    if task not in metric.tasks:
        suitable = ", ".join(name for name, other in METRICS.items() if task in other.tasks)
        raise InvalidArgument(
            f'The metric "{metric.name}" does not suit a {task} target', f"Use one of {suitable}."
        )
    return metric
