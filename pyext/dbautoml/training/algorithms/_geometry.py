"""What the algorithms that work on distances between rows share."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from dbautoml.scoring.model import Dense, Floats
from dbautoml.training.data.inputs import INPUTS, SCALINGS, Scaling
from dbautoml.training.data.lesson import Lesson
from dbautoml.training.losses import AnyFloats
from dbautoml.training.search.space import Choice, Params, Range, Space

_SAMPLE = 2_000

GEOMETRY_PROXY: Params = {
    "ramps": 0,
    "scaling": "log",
    "inputs": "encoded",
    "variance": 1.0,
    "keep": 1.0,
}
GEOMETRY_SPACE: Space = {
    "ramps": Choice((0, 6, 16)),
    "scaling": Choice(SCALINGS),
    "inputs": Choice(INPUTS),
    "variance": Choice((1.0, 0.95, 0.8)),
    "keep": Range(0.1, 1.0, log=True),
}


@dataclass(frozen=True)
class Points:
    """Rows as points, and the recipe that makes them."""

    train: Floats
    held: Floats
    recipe: Dense

    @classmethod
    def of(cls, lesson: Lesson, params: Params) -> "Points":
        """With a `variance` under 1, on the principal components that hold that share of it."""
        design = lesson.design(Scaling(params["scaling"], params["ramps"]))
        points = cls(design.train.astype(np.float64), design.held.astype(np.float64), design.recipe)
        if params["variance"] == 1:
            return points.project(np.eye(points.train.shape[1]))
        sample = points.sample()
        return points.project(leading_axes(sample.T @ sample, params["variance"])[1])

    def sample(self) -> Floats:
        sample = self.train[:: len(self.train) // _SAMPLE + 1]
        centred: Floats = sample - sample.mean(axis=0)
        return centred

    def project(self, matrix: Floats) -> "Points":
        """Keeps the mean squared distance at 1."""
        spread = np.sqrt(2 * np.square(self.sample() @ matrix).sum(axis=1).mean())
        return self.times(matrix / (spread or 1.0))

    def times(self, matrix: Floats) -> "Points":
        earlier = self.recipe.projection
        recipe = replace(self.recipe, projection=matrix if earlier is None else earlier @ matrix)
        return Points(self.train @ matrix, self.held @ matrix, recipe)


def leading_axes(scatter: Floats, share: float) -> tuple[Floats, Floats]:
    """The largest eigenvalues that make up a share of their sum, and their vectors as columns."""
    values, vectors = np.linalg.eigh(scatter)
    values, vectors = np.maximum(values[::-1], 0), vectors[:, ::-1]
    count = int(np.searchsorted(np.cumsum(values), share * values.sum())) + 1
    return values[:count], vectors[:, :count]


def squared_distances(rows: AnyFloats, centres: AnyFloats) -> AnyFloats:
    squares = rows @ (-2 * centres.T)
    squares += np.square(rows).sum(axis=1)[:, None]
    squares += np.square(centres).sum(axis=1)
    return np.maximum(squares, 0, out=squares)


def similarities(
    rows: AnyFloats, centres: AnyFloats, shape: Literal["gaussian", "laplace"], gamma: float
) -> AnyFloats:
    result = squared_distances(rows, centres)
    # Blocks that stay in the cache through all the passes over them.
    step = max(16, 40_000 // len(centres))
    for start in range(0, len(rows), step):
        block = result[start : start + step]
        block *= gamma
        if shape == "laplace":
            block += 1e-4
            np.sqrt(block, out=block)
        np.exp(np.negative(block, out=block), out=block)
    return result
