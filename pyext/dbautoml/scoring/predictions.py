"""What scoring returns."""

from dataclasses import dataclass

import numpy as np

from dbautoml.manifest import Manifest
from dbautoml.scoring.model import Floats, Indices


@dataclass(frozen=True, eq=False)
class Predictions:
    values: Floats  # (rows, classes) probabilities, or (rows, 1) numbers
    classes: Indices | None  # (rows,) positions in the manifest's classes; None for regression


def decide(values: Floats, manifest: Manifest) -> Predictions:
    """Chooses each row's class as the manifest says."""
    if manifest.task == "regression":
        return Predictions(values, None)
    if manifest.task == "binary":
        return Predictions(values, (values[:, 1] > manifest.threshold).astype(np.int32))
    weighed = values * manifest.class_weights if manifest.class_weights else values
    return Predictions(values, weighed.argmax(axis=1).astype(np.int32))
