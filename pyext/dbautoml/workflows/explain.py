"""Explanations of single rows, and of a model as a whole."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from dbautoml.analysis import effects
from dbautoml.analysis.background import Background
from dbautoml.analysis.frame import Frame
from dbautoml.analysis.results import Dependence, Importance
from dbautoml.analysis.shapley import Explainer, Explanations
from dbautoml.analysis.snapshot import EXAMPLES_FILE, Kept
from dbautoml.analysis.words import telling_words
from dbautoml.errors import InvalidArgument, SetupError, UnknownColumn, nearest
from dbautoml.scoring.scorer import Scorer
from dbautoml.workflows.serving import Rows, Served

_Made = TypeVar("_Made")
_OF_MANY_CLASSES = ("multiclass", "multilabel")


def read_kept(model: Served, file: str) -> Kept:
    content = model.file(file)
    if content is None:
        raise SetupError(
            "This version was not fitted here, so it has no rows to compare with",
            "Give it some with automl_profile(model, source).",
        )
    return Kept.read(content)


def _per_model(make: Callable[[Served], _Made]) -> Callable[[Served], _Made]:
    """Keeps what is made for as long as its model stays in the scorer cache."""
    made: WeakKeyDictionary[Scorer, _Made] = WeakKeyDictionary()

    def get(model: Served) -> _Made:
        if model.scorer not in made:
            made[model.scorer] = make(model)
        return made[model.scorer]

    return get


@_per_model
def background_of(model: Served) -> Background:
    return Background.choose(model.scorer, read_kept(model, EXAMPLES_FILE))


@_per_model
def explained_examples(model: Served) -> Explanations:
    return effects.explain_examples(model.scorer, background_of(model), model.poll)


@_per_model
def _explainer(model: Served) -> Explainer:
    return Explainer.calibrated(model.scorer, background_of(model), model.poll)


def _explain(model: Served, rows: Rows, label: str | None) -> Explanations:
    output = None if label is None else model.class_index(label)
    read = Frame.read_row if isinstance(rows, Mapping) else Frame.read
    frame = read(rows, model.manifest.columns)
    return _explainer(model).explain(model.scorer, frame, output, model.poll)


def explanations(model: Served, rows: Rows, label: str | None) -> list[str]:
    """JSON for each row, with the largest contribution first."""
    explained, manifest = _explain(model, rows, label), model.manifest
    unused = dict.fromkeys(background_of(model).unused, 0.0)
    texts = []
    for at, parts in enumerate(explained.contributions):
        order = np.argsort(-np.abs(parts), kind="stable")
        answer = {
            "base": explained.base[at],
            "prediction": explained.predictions[at],
            "contributions": {manifest.columns[each].name: parts[each] for each in order} | unused,
        }
        if manifest.task in _OF_MANY_CLASSES:
            answer["class"] = manifest.classes[explained.outputs[at]]
        if words := _words(model, explained, at):
            answer["words"] = words
        texts.append(json.dumps(answer, ensure_ascii=False))
    return texts


def _words(model: Served, explained: Explanations, row: int) -> dict[str, list[dict[str, object]]]:
    return {
        column.name: list(map(asdict, telling_words(model.scorer, explained, row, at, model.poll)))
        for at, column in enumerate(model.manifest.columns)
        if column.kind == "text"
    }


def reasons(model: Served, rows: Rows, count: int) -> list[str]:
    if count < 1:
        raise InvalidArgument(f"The number of reasons must be at least 1, not {count}")
    explained = _explain(model, rows, None)
    frame, texts = explained.rows, []
    for parts, cells in zip(explained.contributions, frame.cells.T, strict=True):
        largest = np.argsort(-np.abs(parts), kind="stable")[:count]
        answer = [
            {
                "feature": frame.columns[at].name,
                "value": frame.spell(at, cells[at]),
                "contribution": parts[at],
            }
            for at in largest
            if parts[at]
        ]
        texts.append(json.dumps(answer, ensure_ascii=False))
    return texts


def importance(model: Served) -> list[Importance]:
    return effects.importance(explained_examples(model), background_of(model))


def dependence(model: Served, feature: str, label: str | None) -> list[Dependence]:
    """For a multiclass model, a curve for each class unless one is named."""
    background, classes = background_of(model), model.manifest.classes
    column = _find_feature(model, background, feature)
    if model.manifest.columns[column].kind == "text":
        hint = "automl_explain shows the words that mattered in a row."
        raise InvalidArgument(f'"{feature}" is free text, which has no range to run through', hint)
    outputs = range(len(classes)) if model.manifest.task in _OF_MANY_CLASSES else [-1]
    if label is not None:
        outputs = [model.class_index(label)]
    curve = effects.dependence(model.scorer, background, column)
    is_number = model.manifest.columns[column].kind == "number"
    return [
        Dependence(
            value=value,
            prediction=float(means[output]),
            number=float(cell) if is_number and value is not None else None,
            label=classes[output] if classes else None,
        )
        for output in outputs
        for cell, value, means in zip(curve.cells, curve.values, curve.outputs, strict=True)
    ]


def _find_feature(model: Served, background: Background, feature: str) -> int:
    names = [column.name for column in model.manifest.columns]
    known = [*names, *background.unused]
    alike = [name for name in known if name.casefold() == feature.casefold()]
    name = alike[0] if len(alike) == 1 else feature
    if name in background.unused:
        hint = "automl.features says why."
        raise InvalidArgument(f'The model does not use "{name}", so nothing depends on it', hint)
    if name not in names:
        raise UnknownColumn(f'The model has no feature "{feature}"', nearest(feature, known))
    return names.index(name)
