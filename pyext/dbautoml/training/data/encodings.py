"""Target encodings that leak nothing: no row's label reaches its own code or a held-out row's."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dbautoml.scoring.model import Floats
from dbautoml.training.data.target import Rows, Target

# A level's mean is pulled towards the overall mean as if by this many rows.
SMOOTHING = 5.0
_MOST_CLASSES = 8
_TREND_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class TargetEncoding:
    """The mean of one response for each level of a code."""

    codes: NDArray[np.int32]
    size: int
    response: int  # a column of `responses`

    def table(self, response: Floats, weight: Floats) -> Floats:
        """Each level's encoding from all the rows: what scoring uses."""
        mass = np.bincount(self.codes, weight, self.size)
        table: Floats = np.bincount(self.codes, response * weight, self.size) / (mass + SMOOTHING)
        return table

    def cross_fitted(self, response: Floats, weight: Floats, parts: Rows) -> Floats:
        """Each row's encoding from the other parts. A row of weight zero informs none."""
        part_count = int(parts.max()) + 1
        cells = self.codes * part_count + parts

        def from_other_parts(amounts: Floats) -> Floats:
            sums = np.bincount(cells, amounts, self.size * part_count)
            others: Floats = np.bincount(self.codes, amounts, self.size)[self.codes] - sums[cells]
            return others

        return from_other_parts(response * weight) / (from_other_parts(weight) + SMOOTHING)


def response_count(target: Target) -> int:
    return min(target.width, _MOST_CLASSES)


def responses(target: Target, weight: Floats, trend: Floats) -> Floats:
    """What is averaged per level, centred, as (responses, rows), from the rows that have weight.

    For classes these are the commonest classes' indicators. For a number they are the number and,
    last, what a straight line through `trend` leaves of it: where one column explains most of the
    target, a level's mean residual is far less noisy than its mean.
    """
    if target.task == "multiclass":
        commonest = np.argsort(-np.bincount(target.labels), kind="stable")[:_MOST_CLASSES]
        rows = (target.labels == commonest[:, None]).astype(np.float64)
    elif target.is_multilabel:
        rows = target.values.T[
            np.argsort(-target.values.sum(axis=0), kind="stable")[:_MOST_CLASSES]
        ]
    elif target.task == "binary":
        rows = target.values[None, :]
    else:
        both = np.stack([target.values, _residual(target.values, weight, trend)])
        limits = np.quantile(both[:, weight > 0], [0.005, 0.995], axis=1, keepdims=True)
        rows = np.clip(both, limits[0], limits[1])
    centred: Floats = rows - np.average(rows, axis=1, weights=weight, keepdims=True)
    return centred


def _residual(values: Floats, weight: Floats, trend: Floats) -> Floats:
    rows = np.flatnonzero(weight)
    rows = rows[:: len(rows) // _TREND_ROWS + 1]
    sample = trend[rows] - trend[rows].mean(axis=0)
    gram = sample.T @ sample + np.eye(sample.shape[1])
    residual: Floats = values - trend @ np.linalg.solve(gram, sample.T @ values[rows])
    return residual
