"""Columns that give the answer away, and keys that may make the score look better than it is."""

import json
from dataclasses import replace

import numpy as np

from dbautoml.records import Finding
from dbautoml.scoring.model import Value
from dbautoml.training.candidates import Config
from dbautoml.training.data.columns import looks_like_key
from dbautoml.training.data.dataset import Dataset, Signal
from dbautoml.training.data.splits import EVERY_ROW, as_codes
from dbautoml.training.data.target import Rows, Target
from dbautoml.training.decisions import quick_score
from dbautoml.training.trials import Trial, run_trial

_ROWS = 10_000
_MOST_CELLS = 4_000_000
_FEWEST_ROWS = 30
# The share of the target's variation that one column must explain to be suspected.
_SUSPICIOUS = {"binary": 0.93, "multiclass": 0.93, "multilabel": 0.93, "regression": 0.98}
_FEWEST_KEYS = 20
# A column that is not named like a key must explain this share of the target to be taken for one.
_TELLING = 0.05


def find_leaks(dataset: Dataset) -> list[Finding]:
    rows = dataset.splits.train_rows(
        EVERY_ROW, min(_ROWS, _MOST_CELLS // (len(dataset.columns) + 1))
    )
    if len(rows) < _FEWEST_ROWS:
        return []
    target, findings = dataset.target.take(rows), []
    for signal in _columns_own(dataset):
        name = dataset.columns[min(signal.columns)].name
        sign = _only_filled_for_one_class(target, _is_missing(dataset, signal, rows))
        if sign is None and _explained(target, _cells(signal, rows)) > _SUSPICIOUS[target.task]:
            sign = f'gives "{target.name}" almost exactly, by itself'
        if sign:
            message = (
                f'"{name}" {sign}. If it is not known when you predict, it is a leak and the score '
                f"is too good: fit again with {_option('exclude', [name])}."
            )
            findings.append(Finding("leak", "warning", name, message))
    return findings


def _option(key: str, value: object) -> str:
    return json.dumps({key: value}, ensure_ascii=False)


def _columns_own(dataset: Dataset) -> list[Signal]:
    """Each column's signal as it was read."""
    return [
        signal
        for signal in dataset.signals
        if signal.role == "code" or isinstance(dataset.features[signal.feature], Value)
    ]


def _is_missing(dataset: Dataset, signal: Signal, rows: Rows) -> np.ndarray:
    if signal.role != "code":
        return np.isnan(signal.values[rows])
    # The last probe row is all NULL, so it has NULL's code.
    return np.asarray(signal.values[rows] == signal.values[-1])


def _only_filled_for_one_class(target: Target, missing: np.ndarray) -> str | None:
    if not target.classes or target.is_multilabel:
        return None
    if missing.all() or np.ptp(filled := target.labels[~missing]):
        return None
    share = np.mean(target.labels == filled[0])
    covers = len(filled) / (share * len(target))
    if share ** len(filled) > 1e-9 or covers < 0.3:
        return None
    return f"is filled only where \"{target.name}\" is '{target.classes[filled[0]]}'"


def _cells(signal: Signal, rows: Rows) -> Rows:
    if signal.role == "code":
        return signal.values[rows].astype(np.intp)
    step = -(-len(signal.edges) * 5 // len(rows))
    return (signal.bins[rows].astype(np.intp) + step - 1) // step


def _explained(target: Target, cells: Rows) -> float:
    """The share of the target's variation that the other rows in a row's cell explain."""
    sizes = np.bincount(cells)[cells]
    others = np.maximum(sizes - 1, 1)
    if target.classes:
        pairs = np.unique(cells * (len(target.classes) + 1) + target.labels, return_inverse=True)[1]
        chance = np.square(np.bincount(target.labels) / len(target)).sum()
        agree = np.where(sizes > 1, (np.bincount(pairs)[pairs] - 1) / others, chance)
        return float((agree.mean() - chance) / max(1 - chance, 1e-12))
    # Ranks, so that a long tail cannot hide a copy of the target.
    ordered = np.sort(target.values)
    ranks = np.searchsorted(ordered, target.values).astype(np.float64)
    ranks -= ranks.mean()
    errors = ranks - (np.bincount(cells, ranks)[cells] - ranks) / others
    return 1 - float(errors @ errors) / max(float(ranks @ ranks), 1e-12)


def likely_group(dataset: Dataset) -> Signal | None:
    """The repeated key, if there is one, that says most about the target."""
    rows = dataset.splits.train_rows(EVERY_ROW, 5 * _ROWS)
    target, scored = dataset.target.take(rows), []
    for signal in _columns_own(dataset):
        named = looks_like_key(dataset.columns[min(signal.columns)].name)
        if named or signal.levels > max(len(dataset) / 100, 50):
            cells = as_codes(signal.values[rows])
            if _FEWEST_KEYS <= cells.max() < 0.8 * len(rows):
                scored.append((named, _explained(target, cells), signal))
    scored = [each for each in scored if each[0] or each[1] > _TELLING]
    return max(scored, key=lambda each: each[:2])[2] if scored else None


def score_for_unseen_keys(
    dataset: Dataset, key: Signal, config: Config, folds: int, seconds: float
) -> Finding | None:
    """Fits a configuration again with all of a key's rows in one fold."""
    splits = replace(
        dataset.splits, groups=as_codes(key.values[: len(dataset)]), holdout=folds == 1
    )
    grouped = replace(dataset, splits=splits, rankings={})
    candidate = run_trial(grouped, Trial(config, splits.folds(), seconds)).candidate
    score = candidate and quick_score(dataset.target.take(splits.validated), candidate.scores)
    if score is None:
        return None
    name = dataset.columns[min(key.columns)].name
    message = (
        f'"{name}" looks like a key with several rows each, and the score is for keys that the '
        f"model has seen. On unseen keys {config.algorithm} has {dataset.target.metric.name} "
        f"{score:.4g}. If you will predict for new ones, fit again with {_option('group', name)}."
    )
    return Finding("group", "note", name, message)
