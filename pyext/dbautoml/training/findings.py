"""What an analyst would want to be told about the table, and about the score."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from dbautoml.manifest import Manifest
from dbautoml.records import FeatureRecord, Finding
from dbautoml.scoring.columns import parse_numbers
from dbautoml.training.data import columns
from dbautoml.training.data.reading import Reading
from dbautoml.training.data.target import MOST_INTEGER_CLASSES, Target
from dbautoml.training.honesty import Verdict
from dbautoml.training.request import FitRequest

_RARE_ROWS = 10
_IMBALANCED_SHARE = 0.1
_NAMED_CLASSES = 5


def table_findings(request: FitRequest, reading: Reading) -> Iterator[Finding]:
    read, target = request.table.num_rows, reading.target
    if request.source_rows > read:
        message = (
            f"{read:,} of {request.source_rows:,} rows were sampled at random. A longer budget, or "
            'a higher "memory", would use more.'
        )
        yield Finding("sampled", "note", None, message)
    if dropped := read - len(target):
        cause = "is NULL or their weight is zero" if target.weighted else "is NULL"
        message = f'{dropped:,} of {read:,} rows were left out, because "{target.name}" {cause}.'
        yield Finding("dropped_rows", "note", target.name, message)
    copies = len(target) - len(np.unique(reading.splits.groups))
    if request.options.group is None and copies > 0.01 * len(target):
        message = (
            f"{copies:,} rows are copies of others. Copies were validated together, so they do "
            "not flatter the score."
        )
        yield Finding("duplicates", "note", None, message)
    if request.options.task is None and _are_numbers(target):
        message = (
            f'"{target.name}" is text, so each of its {len(target.classes):,} numbers is a class. '
            'If it is a quantity, fit again with {"task": "regression"}.'
        )
        yield Finding("numbers_as_classes", "warning", target.name, message)
    yield from _class_findings(target)
    yield from _column_findings(reading)


def _are_numbers(target: Target) -> bool:
    is_many = target.task == "multiclass" and len(target.classes) > MOST_INTEGER_CLASSES
    if not is_many or target.kind != "text":
        return False
    return bool(np.isfinite(parse_numbers(pa.array(target.classes))).all())


def _class_findings(target: Target) -> Iterator[Finding]:
    if not target.classes:
        return
    is_sets = target.is_multilabel
    counts = target.values.sum(axis=0).astype(np.intp) if is_sets else np.bincount(target.labels)
    rare = [at for at in np.argsort(counts, kind="stable") if counts[at] < _RARE_ROWS]
    if rare:
        listed = ", ".join(f"'{target.classes[at]}' ({counts[at]})" for at in rare[:_NAMED_CLASSES])
        more = f" and {len(rare) - _NAMED_CLASSES} more" if len(rare) > _NAMED_CLASSES else ""
        message = (
            f"Rare classes, with their rows: {listed}{more}. Each keeps a probability, but so few "
            "rows teach little."
        )
        yield Finding("rare_class", "warning", target.name, message)
    if not is_sets and counts.min() * len(counts) < 2 * _IMBALANCED_SHARE * len(target):
        message = (
            f"The classes are imbalanced: '{target.classes[counts.argmin()]}' is "
            f"{counts.min() / len(target):.1%} of the rows. Rank rows by probability, or pass "
            '{"metric": "f1"} to tune the predicted class for it.'
        )
        yield Finding("imbalance", "note", target.name, message)


def _column_findings(reading: Reading) -> Iterator[Finding]:
    for verdict in reading.verdicts:
        if verdict.doubt:
            yield Finding("ambiguous_date", "warning", verdict.name, verdict.doubt)
        if verdict.type == "identifier" and verdict.guessed:
            message = f'The identifier "{verdict.name}" was left out: it {verdict.reason}.'
            if not reading.columns:
                message += ' If it is a feature, name its type in the option "types".'
            yield Finding("identifier", "note", verdict.name, message)
    if not reading.columns:
        message = "No column can be used as a feature, so the model is the baseline."
        yield Finding("no_features", "warning", None, message)


def score_findings(verdict: Verdict) -> Iterator[Finding]:
    score = verdict.score
    if score.value is None:
        message = "There are too few rows to measure the model, so do not rely on it."
        yield Finding("unmeasured", "warning", None, message)
    elif not verdict.beats_baseline:
        shuffles = f" (permutation test, p = {verdict.p_value:.2f})" if verdict.p_value else ""
        if verdict.p_value and verdict.p_value < 0.01:
            shuffles = " after a search, though it passes a permutation test"
        message = (
            f"Nothing beat the baseline: {score.metric} {score.value:.4g} against "
            f"{score.baseline:.4g} is no better than chance allows{shuffles}."
        )
        yield Finding("no_better_than_baseline", "warning", None, message)


def feature_records(
    verdicts: Sequence[columns.Verdict], manifest: Manifest
) -> tuple[FeatureRecord, ...]:
    read = {column.name for column in manifest.columns}
    return tuple(
        FeatureRecord(verdict.name, verdict.type, False, "did not help the model")
        if verdict.column and verdict.name not in read
        else FeatureRecord(verdict.name, verdict.type, verdict.name in read, verdict.reason)
        for verdict in verdicts
    )
