"""A neural network with category embeddings and a linear skip connection, trained in numpy."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dbautoml.scoring.model import Dense, Embedding, Layer, Network
from dbautoml.training.algorithms._perceptron import EMBEDDING_SIZE, AdamW, Perceptron, Weights
from dbautoml.training.data.dataset import Signal
from dbautoml.training.data.inputs import INPUTS, SCALINGS, Scaling
from dbautoml.training.data.lesson import Lesson, Matrix
from dbautoml.training.learner import Algorithm, Fitted, Patience, Shape, Snapshot
from dbautoml.training.losses import logistic, to_logits
from dbautoml.training.search.space import Choice, Params, Range

_CHECKPOINTS = 16
_ONE_HOT_LEVELS = 16
# Rarer levels share one embedding, since a few rows cannot teach their own.
_ROWS_PER_EMBEDDING = 20
_MOST_EMBEDDINGS = 500


class _Categories:
    """The categories with too many levels for one-hot entries."""

    def __init__(self, lesson: Lesson) -> None:
        self.signals = [
            signal
            for signal in lesson.signals
            if signal.role == "code" and signal.levels > _ONE_HOT_LEVELS + 1
        ]
        self.sizes = [self._size(signal) for signal in self.signals]
        self.starts = np.cumsum([0, *self.sizes])

    @staticmethod
    def _size(signal: Signal) -> int:
        common = np.bincount(signal.values.astype(np.intp)) >= _ROWS_PER_EMBEDDING
        return min(int(common.sum()), _MOST_EMBEDDINGS) + 1

    def codes(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        codes = np.empty((len(rows), len(self.signals)), np.intp)
        for at, signal in enumerate(self.signals):
            codes[:, at] = self._table_rows(at)[signal.values[rows].astype(np.intp)]
        return codes

    def embeddings(self, table: Matrix) -> Iterator[Embedding]:
        for at, signal in enumerate(self.signals):
            yield Embedding(signal.feature, table[self._table_rows(at)].astype(np.float64))

    def _table_rows(self, at: int) -> NDArray[np.intp]:
        levels = np.arange(self.signals[at].levels)  # codes go from commonest to rarest
        return np.asarray(self.starts[at] + np.minimum(levels, self.sizes[at] - 1))


def fit(lesson: Lesson, params: Params) -> Fitted:
    categories = _Categories(lesson)
    others = [signal for signal in lesson.signals if signal not in categories.signals]
    design = lesson.only(others).design(
        Scaling(params["scaling"], params["ramps"], _ONE_HOT_LEVELS)
    )
    codes, held_codes = categories.codes(lesson.train_rows), categories.codes(lesson.held_rows)
    size = design.train.shape[1] + EMBEDDING_SIZE * codes.shape[1]
    sizes = [size, *[params["width"]] * params["depth"], lesson.width]
    generator = np.random.default_rng(lesson.seed)
    network = Perceptron(sizes, int(categories.starts[-1]), params["dropout"], generator)
    mean = lesson.train.mean()
    network.weights.biases[-1][:] = to_logits(mean, 1e-3) if lesson.classifies else mean

    checkpoints: list[tuple[Weights, Matrix]] = []
    patience = Patience(lesson, steps=4)
    for average in _train(network, design.train, codes, lesson, params):
        weights = Weights.zeros(sizes, int(categories.starts[-1]))
        weights.flat[:] = average
        checkpoints.append((weights, weights.predict(design.held, held_codes)))
        if patience.should_stop(lesson.loss(checkpoints[-1][1])):
            break

    def at(step: int) -> Snapshot:
        weights, held = checkpoints[step]
        return Snapshot(held, lambda: [_body(weights, design.recipe, categories)])

    return Fitted(patience.curve, at)


def _train(
    network: Perceptron, numbers: Matrix, codes: NDArray[np.intp], lesson: Lesson, params: Params
) -> Iterator[Matrix]:
    """Yields a moving average of the weights at each checkpoint."""
    wanted = lesson.train.matrix().astype(np.float32)
    weight = lesson.train.weight.astype(np.float32)[:, None]
    updates = _updates(len(numbers), params) * lesson.effort
    optimiser, average = _optimiser(network, params), network.weights.flat.copy()
    started, checkpoint = time.monotonic(), 1
    for update, rows in enumerate(_batches(len(numbers), lesson.seed), start=1):
        # When time runs short the schedule speeds up, so that the rate still ends near zero.
        by_clock = (time.monotonic() - started) / max(0.95 * (lesson.deadline - started), 1e-3)
        progress = min(max(update / updates, by_clock), 1.0)
        output = network.forward(numbers[rows], codes[rows])
        error = (logistic(output) if lesson.classifies else output) - wanted[rows]
        if lesson.train.metric.name == "mae":
            error = np.clip(error * 10, -1, 1)
        network.backward(error * weight[rows], codes[rows])
        rate = min(progress * 20, 1.0) * (1 + math.cos(math.pi * progress)) / 2
        optimiser.step(network.gradients.flat, rate)
        if update % 4 == 0:
            average += (network.weights.flat - average) * min(1.0, 4 / (0.1 * update + 1))
        if progress >= checkpoint / _CHECKPOINTS:
            yield average
            if checkpoint == _CHECKPOINTS:
                return
            checkpoint += 1


def _optimiser(network: Perceptron, params: Params) -> AdamW:
    sizes = [len(matrix) for matrix in network.weights.matrices] + [network.weights.skip.shape[1]]
    rates, decays = (Weights.zeros(sizes, len(network.weights.table)) for _ in range(2))
    rates.flat[:] = params["rate"]
    rates.gains[:] *= 4
    rates.table[:] *= 2
    for part in (decays.table, decays.skip, *decays.matrices):
        part[:] = params["rate"] * params["decay"]
    return AdamW(network.weights.flat, rates.flat, decays.flat)


def _batch_size(rows: int) -> int:
    return min(rows, int(np.clip(2 ** round(math.log2(2 * rows**0.5)), 64, 512)))


def _updates(rows: int, params: Params) -> float:
    return float(params["length"] * 800 * (max(rows, 300) / 1000) ** 0.3)


def _batches(rows: int, seed: int) -> Iterator[NDArray[np.intp]]:
    generator, size = np.random.default_rng(seed), _batch_size(rows)
    while True:
        yield from generator.permutation(rows)[: rows // size * size].reshape(-1, size)


def _body(weights: Weights, recipe: Dense, categories: _Categories) -> Network:
    gains = weights.gains.astype(np.float64)[:, None]
    matrices = [matrix.astype(np.float64) for matrix in weights.matrices]
    matrices[0] *= gains
    layers = map(Layer, matrices, [bias.astype(np.float64) for bias in weights.biases])
    embeddings = (*recipe.embeddings, *categories.embeddings(weights.table))
    return Network(replace(recipe, embeddings=embeddings), tuple(layers), weights.skip * gains)


def seconds(shape: Shape, params: Params) -> float:
    size = 2 * shape.inputs + min(400, shape.inputs * params["ramps"])
    weights = params["width"] * (size + params["width"] * (params["depth"] - 1) + shape.width)
    update = 1e-4 + weights * (3e-9 + 1.3e-10 * _batch_size(shape.rows))
    return float(_updates(shape.rows, params) * update + shape.rows * size * 2e-8)


ALGORITHM = Algorithm(
    view="dense",
    proxy={
        "rate": 0.008, "width": 96, "depth": 2, "dropout": 0.1, "decay": 0.05, "length": 1.0,
        "ramps": 0, "scaling": "robust", "inputs": "rich", "keep": 1.0,
    },
    space={
        "ramps": Choice((0, 4, 16)),
        "decay": Range(0.003, 2.0, log=True),
        "rate": Range(0.001, 0.03, log=True),
        "dropout": Range(0.0, 0.4),
        "depth": Choice((1, 2, 3)),
        "scaling": Choice(SCALINGS),
        "inputs": Choice(INPUTS),
        "width": Choice((48, 96, 160)),
        "keep": Range(0.1, 1.0, log=True),
    },
    fit=fit,
    seconds=seconds,
    efforts=(0.25, 6.0),
    gains_from_bagging=True,
    share=9,
)  # fmt: skip
