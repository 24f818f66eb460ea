"""Trains boosted trees, few enough for SQL, to imitate a model."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import lightgbm
import numpy as np

from dbautoml.errors import DataError, FitFailed
from dbautoml.manifest import Manifest
from dbautoml.metrics import Outcomes
from dbautoml.records import FeatureRecord, Finding, FitResult, Progress, StageRecord
from dbautoml.scoring.blob import write_blob
from dbautoml.scoring.columns import ReadColumn, read_columns
from dbautoml.scoring.features import evaluate_feature
from dbautoml.scoring.model import Floats, Member, MemberOutput, Model, SignedLog, Trees
from dbautoml.scoring.predictions import Predictions
from dbautoml.scoring.scorer import Scorer
from dbautoml.scoring.sql.limits import MAX_TERMS, feature_terms, obstacle
from dbautoml.scoring.stock import run_stock
from dbautoml.scoring.structure import sources
from dbautoml.training.algorithms.lightgbm import read_trees
from dbautoml.training.assembly import residual_quantiles
from dbautoml.training.data.bins import COARSE_EDGES, find_edges, to_bins
from dbautoml.training.data.lesson import Binned
from dbautoml.training.data.target import Rows, Target, read_target
from dbautoml.training.honesty import held_out, judge
from dbautoml.training.losses import logistic, to_logits
from dbautoml.training.request import FitRequest

_HELD_SHARE = 0.2
_MOST_HELD = 20_000
# The teacher can label any row, so the student also sees real rows with some values swapped.
_SWAP_CHANCE = 0.2
_CELLS_PER_SECOND = 60_000
_TERMS_FOR_FEATURES = MAX_TERMS // 3
_LEAVES = 24


def distil(blob: bytes, request: FitRequest, report: Callable[[Progress], None]) -> FitResult:
    report(Progress("distil", "training a smaller model to imitate it", 0.0))
    teacher, generator = Scorer(blob), np.random.default_rng(request.options.seed)
    target, rows = _read_like(teacher.manifest, request)
    order = generator.permutation(len(rows))
    held, taught = np.split(order, [max(1, min(int(_HELD_SHARE * len(rows)), _MOST_HELD))])
    columns = read_columns(request.table.take(rows), teacher.manifest.columns)
    size = _CELLS_PER_SECOND * (request.deadline - time.monotonic()) / len(teacher.model.features)
    lessons = _with_swaps(columns, taught, int(np.clip(size, 2_000, 200_000)), generator)
    wanted = teacher.score_columns(lessons, len(lessons[0])).values
    student = _student(
        teacher.model, lessons, wanted[:, -teacher.manifest.width :], request.deadline
    )
    if reason := obstacle(student):
        raise FitFailed(f"Even a distilled model cannot be SQL, because {reason}")

    checked, target = request.table.take(rows[held]), target.take(held)
    said = run_stock(write_blob(student), checked)
    if not target.classes:
        residuals = residual_quantiles(said.values[:, 0] - target.values)
        manifest = replace(student.manifest, residuals=residuals, residual_count=len(held))
        student = replace(student, manifest=manifest)
    outcomes = Outcomes(target.values, said.values, _positions(said))
    loss = _loss_finding(said, teacher.score(checked), len(held))
    seconds = time.monotonic() - request.started
    return FitResult(
        blob=write_blob(student),
        manifest=student.manifest,
        score=judge(target, np.arange(len(held)), outcomes).score,
        rows=len(taught),
        fallback=False,
        features=tuple(FeatureRecord(c.name, c.kind, True, None) for c in student.manifest.columns),
        findings=(loss,),
        stages=(StageRecord("distil", 0.0, seconds, f"imitated on {len(wanted):,} rows"),),
        trials=(),
        leaderboard=(),
        held_out=held_out(target, rows[held], outcomes),
    )


def _read_like(manifest: Manifest, request: FitRequest) -> tuple[Target, Rows]:
    """The target, with classes in the model's order; rows of other classes are left out."""
    target, rows = read_target(request)
    if target.classes:
        known = {label: at for at, label in enumerate(manifest.classes)}
        values = np.array([known.get(label, -1.0) for label in target.classes])[target.labels]
        target = replace(target, task=manifest.task, classes=manifest.classes, values=values * 1.0)
        target, rows = target.take(np.flatnonzero(values >= 0)), rows[values >= 0]
    if len(rows) < 2:
        raise DataError(f'The source has too few rows with the model\'s values of "{target.name}"')
    return target, rows


def _with_swaps(
    columns: Sequence[ReadColumn], rows: Rows, size: int, generator: np.random.Generator
) -> list[ReadColumn]:
    own = np.resize(rows, min(size, max(20_000, 4 * len(rows))))
    chance = np.where(np.arange(len(own)) < len(rows), 0.0, _SWAP_CHANCE)
    return [
        column.take(
            np.where(generator.random(len(own)) < chance, generator.choice(rows, len(own)), own)
        )
        for column in columns
    ]


def _student(
    teacher: Model, columns: Sequence[ReadColumn], wanted: Floats, deadline: float
) -> Model:
    """It reads the teacher's own features, and so takes the same columns."""
    values = _affordable_features(teacher, columns)
    edges = tuple(find_edges(each, COARSE_EDGES) for each in values.values())
    bins = np.stack(list(map(to_bins, values.values(), edges)), axis=1, dtype=np.float32)
    binned = Binned(bins, bins[:0], np.array(list(values), np.int32), edges)
    classifies, mean = bool(teacher.manifest.classes), wanted.mean(axis=0)
    spread = 1.0 if classifies else float(wanted.std()) or 1.0
    offset = to_logits(mean) if classifies else mean

    def slopes(raw: Floats, _: lightgbm.Dataset) -> tuple[Floats, Floats]:
        raw = raw.reshape(wanted.shape)
        if not classifies:
            return (raw - (wanted - mean) / spread)[:, 0], np.ones(len(raw))
        given = logistic(raw + offset)
        return np.squeeze(given - wanted), np.squeeze(given * (1 - given) + 1e-4)

    terms = (
        MAX_TERMS - 100 - 10 * len(mean) - sum(feature_terms(teacher.features[f]) for f in values)
    )
    trees = _boost(binned, slopes, len(mean), int(terms), deadline)
    member = Member(
        "distilled", (trees,), spread, offset, "logistic" if classifies else "identity", 1
    )
    return replace(teacher, members=(member,), slope=1.0, offset=np.zeros(len(mean)))


def _affordable_features(teacher: Model, columns: Sequence[ReadColumn]) -> dict[int, Floats]:
    """In order, while their tables fit. Trees may not split on an inexact feature."""
    values: dict[int, Floats] = {}
    terms = 0.0
    for number, feature in enumerate(teacher.features):
        is_usable = not isinstance(feature, MemberOutput | SignedLog)
        has_sources = all(source in values for source in sources(feature).values())
        if is_usable and has_sources and terms + feature_terms(feature) <= _TERMS_FOR_FEATURES:
            terms += feature_terms(feature)
            values[number] = evaluate_feature(feature, columns, values)
    if not values:
        raise FitFailed("The model's categories have too many levels for SQL")
    return values


def _boost(
    binned: Binned,
    slopes: Callable[[Floats, lightgbm.Dataset], tuple[Floats, Floats]],
    width: int,
    nodes: int,
    deadline: float,
) -> Trees:
    leaves = int(np.clip(nodes / width / 40, 2, _LEAVES))
    rounds = max(1, nodes // (width * (leaves - 1)))
    settings = {
        "objective": "none", "num_class": width, "num_leaves": leaves, "min_data_in_leaf": 10,
        "learning_rate": float(np.clip(40 / rounds, 0.08, 0.5)), "lambda_l2": 1.0,
        "feature_fraction": 0.6, "force_col_wise": True, "num_threads": 1, "verbosity": -1,
    }  # fmt: skip
    booster = lightgbm.Booster(settings, lightgbm.Dataset(binned.train, params=settings))
    for _ in range(rounds):
        booster.update(fobj=slopes)
        if time.monotonic() > deadline - 1:
            break
    return read_trees(booster.model_to_string(), binned, width)


def _positions(predictions: Predictions) -> Rows | None:
    return None if predictions.classes is None else predictions.classes.astype(np.intp)


def _loss_finding(student: Predictions, teacher: Predictions, rows: int) -> Finding:
    gap = np.abs(student.values - teacher.values).max(axis=1).mean()
    if student.classes is None:
        detail = f"its predictions differ from the original's by {gap:.3g} on average"
    else:
        same = np.mean(student.classes == teacher.classes)
        detail = (
            f"it predicts the original's class for {same:.1%}, and its probabilities differ by "
            f"{gap:.3f} on average"
        )
    message = (
        f"This is a smaller imitation. On {rows:,} rows that it did not learn from, {detail}. "
        "automl.models has both scores."
    )
    return Finding("distilled", "warning", None, message)
