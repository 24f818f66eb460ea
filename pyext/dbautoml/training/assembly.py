"""Puts a blend together as one model, and holds its blob to the libraries' own predictions."""

import importlib
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dbautoml.manifest import Manifest
from dbautoml.scoring.blob import write_blob
from dbautoml.scoring.cost import reader_us
from dbautoml.scoring.model import Encoded, Floats, Model, Ngrams, TextCode, Value
from dbautoml.scoring.stock import run_stock
from dbautoml.scoring.structure import simplified, used_columns
from dbautoml.training.blending import Blend
from dbautoml.training.calibration import Calibration
from dbautoml.training.candidates import Candidate
from dbautoml.training.data.dataset import PROBE_ROWS, Dataset
from dbautoml.training.data.target import Target
from dbautoml.training.decisions import as_values, choose_rule
from dbautoml.training.losses import SMALLEST_PROBABILITY

# Networks train in single precision, so the libraries are no more exact than this.
_TOLERANCE = 2e-4
_RESIDUALS = 400
_LARGEST = float(np.finfo(np.float64).max)
_TIMED_ROWS = 2_048


@dataclass(frozen=True)
class Export:
    blob: bytes
    manifest: Manifest
    # By the compiled scorer, where a limit asks for it.
    latency: float | None = None


@dataclass(frozen=True)
class Disagreement:
    members: tuple[str, ...]


def preload_writer() -> None:
    """onnx takes most of a second to load. Better while trials run than at the deadline."""
    importlib.import_module("dbautoml.scoring.blob.writer")


def export(dataset: Dataset, blend: Blend, timed: bool = False) -> Export | Disagreement:
    model, expected = assemble(dataset, blend)
    blob = write_blob(model)
    if _agrees(dataset, blob, expected):
        return Export(blob, model.manifest, _latency(dataset, blob) if timed else None)
    wrong = [member.name for member in blend.members if not _agrees_alone(dataset, member)]
    return Disagreement(tuple(wrong or [member.name for member in blend.members]))


def assemble(dataset: Dataset, blend: Blend) -> tuple[Model, Floats]:
    """The model, and what the libraries' own models make of the probe rows."""
    target = dataset.target.take(dataset.splits.validated)
    calibration, classifies = blend.calibration(target), bool(target.classes)
    members = [each.member(blend.weight_of(each)) for each in blend.with_bases()]
    low, high = (SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY) if classifies else _bounds(target)
    manifest = _manifest(dataset, target, calibration.linear(blend.scores()))
    model = Model(
        manifest, dataset.features, tuple(members), low, high, calibration.slope,
        calibration.offset, tuple(each.reader for each in dataset.readers),
    )  # fmt: skip
    return _without_unread_columns(simplified(model)), _expected(dataset, blend, calibration)


def _bounds(target: Target) -> tuple[float, float]:
    return (0.0 if target.metric.name == "rmsle" else -_LARGEST), _LARGEST


def _expected(dataset: Dataset, blend: Blend, calibration: Calibration) -> Floats:
    target = dataset.target
    scores = [each.calibration.scores(each.probe, target) for each in blend.members]
    blended = np.tensordot(blend.weights, scores, 1)
    return as_values(target, calibration.linear(np.clip(blended, *_bounds(target))))


def residual_quantiles(errors: Floats) -> tuple[float, ...]:
    """What conformal intervals are read from."""
    positions = np.linspace(0, len(errors) - 1, min(len(errors), _RESIDUALS))
    return tuple(np.sort(np.abs(errors))[positions.round().astype(np.intp)].tolist())


def _manifest(dataset: Dataset, target: Target, scores: Floats) -> Manifest:
    rule = choose_rule(target, as_values(target, scores))
    residuals = () if target.classes else residual_quantiles(scores[:, 0] - target.values)
    return Manifest(
        task=target.task,
        target=target.name,
        target_kind=target.kind,
        target_type=target.sql_type,
        metric=target.metric.name,
        columns=dataset.columns,
        classes=target.classes,
        threshold=rule.threshold,
        class_weights=rule.class_weights,
        thresholds=rule.thresholds,
        never_empty=rule.never_empty,
        residuals=residuals,
        residual_count=len(target) if residuals else 0,
    )


def _without_unread_columns(model: Model) -> Model:
    """Whoever scores need not supply a column that no member reads."""
    read = used_columns(model)
    positions = {column: position for position, column in enumerate(read)}

    def renumbered(part: Any) -> Any:
        if isinstance(part, Encoded):
            return replace(part, columns=tuple(positions[column] for column in part.columns))
        is_direct = isinstance(part, Value | TextCode | Ngrams)
        return replace(part, column=positions[part.column]) if is_direct else part

    manifest = replace(model.manifest, columns=tuple(model.manifest.columns[at] for at in read))
    features, readers = (tuple(map(renumbered, each)) for each in (model.features, model.readers))
    return replace(model, manifest=manifest, features=features, readers=readers)


def _agrees(dataset: Dataset, blob: bytes, expected: Floats) -> bool:
    served = run_stock(blob, dataset.probe).values
    values = dataset.target.values
    unit = 1.0 if dataset.target.classes else values.std() + np.abs(expected - values.mean())
    return bool((np.abs(served - expected) <= _TOLERANCE * unit + 1e-12 * np.abs(expected)).all())


def _agrees_alone(dataset: Dataset, member: Candidate) -> bool:
    model, expected = assemble(dataset, Blend((member,), np.ones(1), member.loss))
    return _agrees(dataset, write_blob(model), expected)


def _latency(dataset: Dataset, blob: bytes) -> float:
    """Microseconds of one core for a row of a full batch, reading its columns included."""
    from dbautoml.scoring.scorer import Scorer

    scorer = Scorer(blob)
    batch = dataset.probe.take(np.arange(_TIMED_ROWS) % PROBE_ROWS).combine_chunks()
    timings = []
    for _ in range(5):
        started = time.thread_time()
        scorer.score(batch)
        timings.append(time.thread_time() - started)
    # The batch repeats its texts, and each is read only once.
    return 1e6 * min(timings) / _TIMED_ROWS + sum(map(reader_us, scorer.model.readers))
