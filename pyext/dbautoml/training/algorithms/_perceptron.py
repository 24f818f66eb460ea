"""A multi-layer perceptron with embeddings and a linear skip connection, and its gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from dbautoml.training.data.lesson import Matrix

EMBEDDING_SIZE = 6

_MASK_ROWS = 4_096


@dataclass(frozen=True)
class Weights:
    """Views into one flat vector, so that the optimiser makes few and long passes."""

    flat: Matrix
    gains: Matrix  # one for each input: a soft choice of features
    table: Matrix  # every category's embeddings, one under the other
    skip: Matrix
    matrices: list[Matrix]
    biases: list[Matrix]

    @classmethod
    def zeros(cls, sizes: Sequence[int], codes: int) -> "Weights":
        shapes: list[tuple[int, ...]] = [
            (sizes[0],),
            (codes, EMBEDDING_SIZE),
            (sizes[0], sizes[-1]),
        ]
        shapes += [*pairwise(sizes), *((size,) for size in sizes[1:])]
        ends = np.cumsum([np.prod(shape) for shape in shapes])
        flat = np.zeros(ends[-1], np.float32)
        parts = zip(np.split(flat, ends[:-1]), shapes, strict=True)
        gains, table, skip, *layers = (part.reshape(shape) for part, shape in parts)
        return cls(flat, gains, table, skip, layers[: len(sizes) - 1], layers[len(sizes) - 1 :])

    def inputs(self, numbers: Matrix, codes: NDArray[np.intp]) -> Matrix:
        if not codes.shape[1]:
            return numbers
        return np.hstack([numbers, self.table[codes].reshape(len(codes), -1)])

    def predict(self, numbers: Matrix, codes: NDArray[np.intp]) -> Matrix:
        hidden = first = self.inputs(numbers, codes) * self.gains
        for matrix, bias in zip(self.matrices[:-1], self.biases, strict=False):
            hidden = np.maximum(hidden @ matrix + bias, 0)
        output: Matrix = hidden @ self.matrices[-1] + self.biases[-1] + first @ self.skip
        return output


class Perceptron:
    def __init__(
        self, sizes: Sequence[int], codes: int, dropout: float, generator: np.random.Generator
    ) -> None:
        self.weights, self.gradients = Weights.zeros(sizes, codes), Weights.zeros(sizes, codes)
        self.weights.gains[:] = 1
        self.weights.table[:] = generator.normal(0, 0.05, self.weights.table.shape)
        for matrix, bias in zip(self.weights.matrices[:-1], self.weights.biases, strict=False):
            matrix[:] = generator.normal(0, len(matrix) ** -0.5, matrix.shape)
            bias[:] = generator.normal(0, 0.3, bias.shape)
        self._generator = generator
        # Drawing a fresh mask for every batch would cost more than the layer itself.
        kept = generator.random((_MASK_ROWS, sizes[1]), np.float32) >= dropout
        self._masks = kept * np.float32(1 / (1 - dropout))
        self._seen: list[Matrix] = []
        self._slopes: list[Matrix] = []

    def forward(self, numbers: Matrix, codes: NDArray[np.intp]) -> Matrix:
        """The output while training. `backward` then uses what the layers saw."""
        weights, gains = self.weights, self.weights.gains[:, None]
        self._seen, self._slopes = [weights.inputs(numbers, codes)], []
        # Scaling the first weights is less work than scaling a batch of inputs.
        matrices = [weights.matrices[0] * gains, *weights.matrices[1:-1]]
        for matrix, bias in zip(matrices, weights.biases, strict=False):
            hidden = self._seen[-1] @ matrix
            hidden += bias
            start = self._generator.integers(_MASK_ROWS - len(hidden))
            self._slopes.append(self._masks[start : start + len(hidden)] * (hidden > 0))
            hidden *= self._slopes[-1]
            self._seen.append(hidden)
        output: Matrix = self._seen[-1] @ weights.matrices[-1] + weights.biases[-1]
        return output + self._seen[0] @ (weights.skip * gains)

    def backward(self, error: Matrix, codes: NDArray[np.intp]) -> None:
        """Fills `gradients`, from the loss's gradient at the output."""
        weights, gradients, delta = self.weights, self.gradients, error
        ones = np.ones(len(error), np.float32)
        for layer in reversed(range(len(weights.matrices))):
            np.dot(self._seen[layer].T, delta, out=gradients.matrices[layer])
            np.dot(ones, delta, out=gradients.biases[layer])
            if layer:
                delta = np.dot(delta, weights.matrices[layer].T)
                delta *= self._slopes[layer - 1]
        np.dot(self._seen[0].T, error, out=gradients.skip)
        gradients.gains[:] = np.vecdot(gradients.matrices[0], weights.matrices[0])
        gradients.gains[:] += np.vecdot(gradients.skip, weights.skip)
        gradients.matrices[0] *= weights.gains[:, None]
        gradients.skip[:] *= weights.gains[:, None]
        if codes.shape[1]:
            self._back_to_embeddings(delta, error, codes)

    def _back_to_embeddings(self, delta: Matrix, error: Matrix, codes: NDArray[np.intp]) -> None:
        weights, last = self.weights, slice(-codes.shape[1] * EMBEDDING_SIZE, None)
        amounts = delta @ weights.matrices[0][last].T + error @ weights.skip[last].T
        cells = codes[:, :, None] * EMBEDDING_SIZE + np.arange(EMBEDDING_SIZE)
        sums = np.bincount(
            cells.ravel(), (amounts * weights.gains[last]).ravel(), weights.table.size
        )
        self.gradients.table[:] = sums.reshape(weights.table.shape)


class AdamW:
    def __init__(self, weights: Matrix, rates: Matrix, decays: Matrix) -> None:
        self._weights, self._rates, self._decays = weights, rates, decays
        self._mean, self._square = np.zeros_like(weights), np.full_like(weights, 1e-12)
        self._steps = 0

    def step(self, gradient: Matrix, rate: float) -> None:
        """Uses `gradient` as scratch space. The moments are kept as plain decaying sums."""
        self._steps += 1
        self._mean *= 0.9
        self._mean += gradient
        self._square *= 0.97
        gradient *= gradient
        gradient += 1e-18
        self._square += gradient
        np.sqrt(self._square, out=gradient)
        np.divide(self._mean, gradient, out=gradient)
        gradient *= self._rates
        gradient *= rate * 0.1 / (1 - 0.9**self._steps) * ((1 - 0.97**self._steps) / 0.03) ** 0.5
        self._weights -= gradient
        if self._steps % 8 == 0:
            self._weights *= 1 - self._decays * (8 * rate)


class Muon:
    """Steps a matrix along its momentum with every singular value set to about 1."""

    def __init__(self, weights: Matrix, gradient: Matrix, rate: float) -> None:
        self._weights, self._gradient = weights, gradient
        self._momentum = np.zeros_like(weights)
        # At this size a step is as long as Adam's.
        self._rate = rate * 0.2 * max(weights.shape) ** 0.5

    def step(self, rate: float) -> None:
        self._momentum *= 0.95
        self._momentum += self._gradient
        direction = self._gradient + 0.95 * self._momentum
        direction /= np.linalg.norm(direction) + 1e-9
        wide = direction.T if len(direction) > direction.shape[1] else direction
        for _ in range(5):  # of Newton-Schulz, with the coefficients of Muon's authors
            gram = wide @ wide.T
            wide[:] = 3.4445 * wide + (2.0315 * (gram @ gram) - 4.775 * gram) @ wide
        self._weights -= direction * (self._rate * rate)
