"""What scoring returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dbautoml.manifest import Manifest
from dbautoml.scoring.model import Floats, Indices

Chosen = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Predictions:
    values: Floats  # (rows, classes) probabilities, or (rows, 1) numbers
    classes: Indices | None  # binary and multiclass: (rows,) positions in the manifest's classes
    chosen: Chosen | None = None  # multilabel: (rows, classes)


def decide(values: Floats, manifest: Manifest) -> Predictions:
    """Chooses each row's class as the manifest says."""
    if manifest.task == "regression":
        return Predictions(values, None)
    if manifest.task == "binary":
        return Predictions(values, (values[:, 1] > manifest.threshold).astype(np.int32))
    if manifest.task == "multilabel":
        chosen = choose_labels(values, manifest.thresholds, manifest.never_empty)
        return Predictions(values, None, chosen)
    weighed = values * manifest.class_weights if manifest.class_weights else values
    return Predictions(values, weighed.argmax(axis=1).astype(np.int32))


def choose_labels(values: Floats, thresholds: Sequence[float], never_empty: bool) -> Chosen:
    chosen: Chosen = values > np.asarray(thresholds)
    if never_empty:
        chosen[np.arange(len(values)), (values / thresholds).argmax(axis=1)] = True
    return chosen
