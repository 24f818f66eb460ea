"""What scoring returns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dbautoml.manifest import Manifest, Task
from dbautoml.scoring.model import Floats, Indices

Chosen = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Predictions:
    values: Floats  # (rows, classes) probabilities, or (rows, 1) numbers
    classes: Indices | None  # binary and multiclass: (rows,) positions in the manifest's classes
    chosen: Chosen | None = None  # multilabel: (rows, classes)


@dataclass(frozen=True)
class Rule:
    """The part of a manifest that turns probabilities into a class, or a set of labels."""

    task: Task
    threshold: float = 0.5
    class_weights: tuple[float, ...] = ()
    thresholds: tuple[float, ...] = ()
    never_empty: bool = False


def decide(values: Floats, rule: Rule | Manifest) -> Predictions:
    if rule.task == "regression":
        return Predictions(values, None)
    if rule.task == "binary":
        return Predictions(values, (values[:, 1] > rule.threshold).astype(np.int32))
    if rule.task == "multilabel":
        chosen: Chosen = values > np.asarray(rule.thresholds)
        if rule.never_empty:
            chosen[np.arange(len(values)), (values / rule.thresholds).argmax(axis=1)] = True
        return Predictions(values, None, chosen)
    weighed = values * rule.class_weights if rule.class_weights else values
    return Predictions(values, weighed.argmax(axis=1).astype(np.int32))
