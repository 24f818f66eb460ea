"""Trains the models that all series share, on windows drawn from all of them."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from dbautoml.forecasting.fitting.lesson import Candidate, Lesson
from dbautoml.forecasting.history import History, Integers, Outlook
from dbautoml.forecasting.methods import FRAMINGS, Parameters, shared
from dbautoml.forecasting.windows import Matrix, Windows, lag_count
from dbautoml.manifest import Column, Manifest
from dbautoml.scoring import model as m
from dbautoml.scoring.blob import write_blob
from dbautoml.scoring.blob.graph import IR_VERSION, OPSETS
from dbautoml.scoring.model import Floats
from dbautoml.training.algorithms._perceptron import AdamW, Perceptron
from dbautoml.training.data.bins import find_edges, to_bins
from dbautoml.training.data.lesson import Binned

_MOST_WINDOWS, _MOST_CELLS = 80_000, 16_000_000
_BATCH = 256
# In scales. A larger miss pulls no harder, even where errors are squared.
_LARGEST_MISS = 8.0


def window_counts(history: History, outlook: Outlook) -> Integers:
    """How many origins of each series have enough before them to learn from."""
    return np.maximum(history.lengths - max(min(outlook.season, 9) + 3, outlook.season), 0)


@dataclass(frozen=True)
class _Sample:
    rows: History
    later: Floats  # (rows, horizon), NaN where not seen
    weights: Floats

    @classmethod
    def draw(cls, lesson: Lesson, most: int, generator: np.random.Generator) -> "_Sample":
        """Recent windows count for more, and a long series not for all its length."""
        history, outlook = lesson.history, lesson.outlook
        most = min(most, _MOST_CELLS // (lag_count(outlook) + outlook.horizon))
        room = window_counts(history, outlook)
        if room.sum() > 20 * most:
            room *= generator.random(len(room)) < max(20 * most / room.sum(), 50 / len(room))
        series = np.repeat(np.arange(len(history)), room)
        back = np.arange(len(series)) - np.repeat(np.cumsum(room) - room, room) + 1
        half_life = max(float(np.median(room[room > 0])) / 2, 2 * outlook.horizon)
        weights = np.maximum(0.5 ** (back / half_life), 0.01) / np.sqrt(room[series])
        if len(series) > most:
            kept = np.argpartition(generator.exponential(size=len(series)) / weights, most)[:most]
            series, back, weights = series[kept], back[kept], np.sqrt(weights[kept])
        rows, steps = history.take(series).earlier(back), np.arange(outlook.horizon)
        cells = rows.stop[:, None] + steps
        seen = (steps < back[:, None]) & ~np.isnan(lesson.observed[cells])
        return cls(rows, np.where(seen, rows.values[cells], np.nan), weights / weights.mean())

    def parts(self, lesson: Lesson, framing: type[Windows]) -> Iterator[tuple[Windows, Floats]]:
        """Windows with their scaled targets, a few at a time."""
        done = 0
        for rows in shared.parts_of(self.rows, lesson.outlook):
            windows = framing.of(rows, lesson.outlook)
            yield windows, windows.scaled(self.later[done : done + len(rows)]).clip(-100, 100)
            done += len(rows)

    def vectors(self, lesson: Lesson, framing: type[Windows]) -> tuple[Matrix, Matrix, Matrix]:
        """Inputs, targets, and each target's weight."""
        parts = [(w.vectors(), t.astype(np.float32)) for w, t in self.parts(lesson, framing)]
        inputs, targets = (np.vstack(each) for each in zip(*parts, strict=True))
        weights = ~np.isnan(targets) * self.weights[:, None].astype(np.float32)
        return inputs, np.nan_to_num(targets), weights


def _linear(lesson: Lesson) -> Parameters:
    """Ridge regression, reweighted towards the least absolute error."""
    sample = _Sample.draw(lesson, 30_000, np.random.default_rng(lesson.seed))
    inputs, targets, weights = sample.vectors(lesson, FRAMINGS["linear"])
    inputs = np.column_stack([inputs, np.ones(len(inputs), np.float32)])
    seen, base = weights > 0, weights.max(axis=1) * (weights > 0).mean(axis=1) ** 2
    fitted, penalty = np.zeros_like(targets), np.eye(inputs.shape[1]) * inputs.shape[1] / 2
    for floor in (0.3, 0.1, 0.1, 0.1):
        # A target that was not seen is taken to be as predicted, and so pulls nowhere.
        wanted = np.where(seen, targets, fitted)
        misses = np.abs(wanted - fitted).sum(axis=1) / np.maximum(seen.sum(axis=1), 1)
        damping = np.maximum(misses, 2) if lesson.squared else misses + floor
        weighted = inputs * (base / damping)[:, None].astype(np.float32)
        slopes = np.linalg.solve(weighted.T @ inputs + penalty, weighted.T @ wanted)
        fitted = inputs @ slopes.astype(np.float32)
        if time.monotonic() > lesson.deadline:
            break
    return _network_graph(slopes[:-1], slopes[-1], [], [])


def _network(name: str, lesson: Lesson) -> Parameters:
    generator = np.random.default_rng(lesson.seed)
    sample = _Sample.draw(lesson, int(_MOST_WINDOWS * min(lesson.effort, 1)), generator)
    inputs, targets, weights = sample.vectors(lesson, FRAMINGS[name])
    width = 128 if len(inputs) > 5000 else 64
    sizes = [inputs.shape[1], width, width, targets.shape[1]]
    network = Perceptron(sizes, 0, 0.2 if inputs.shape[1] < 200 else 0.1, generator)
    flat, no_codes = network.weights.flat, np.zeros((_BATCH, 0), np.intp)
    optimiser = AdamW(flat, np.full_like(flat, 3e-3), np.full_like(flat, 6e-4))
    affordable = lesson.effort * 2e8 / max(len(flat), 50_000)
    steps = int(np.clip(25 * len(inputs) / _BATCH, 200, max(affordable, 200)))
    slope, largest = (1, _LARGEST_MISS) if lesson.squared else (20, 1)
    began = time.monotonic()
    for step in range(steps):
        # The rate follows the clock only where the clock would end the training first.
        late = (time.monotonic() - began) / max(lesson.deadline - began, 1e-3)
        if (done := max(step / steps, 2 * late - 1)) >= 1:
            break
        batch = generator.integers(len(inputs), size=_BATCH)
        misses = network.forward(inputs[batch], no_codes) - targets[batch]
        network.backward((misses * slope).clip(-largest, largest) * weights[batch], no_codes)
        optimiser.step(network.gradients.flat, min(20 * done + 0.05, 1 - done))
    learned, gains = network.weights, network.weights.gains[:, None]
    matrices = [learned.matrices[0] * gains, *learned.matrices[1:]]
    return _network_graph(learned.skip * gains, np.zeros(sizes[-1]), matrices, learned.biases)


def _network_graph(
    skip: Matrix | Floats, bias: Floats, matrices: Sequence[Matrix], biases: Sequence[Matrix]
) -> Parameters:
    node, tensors = helper.make_node, {shared.SKIP: skip, shared.BIAS: bias}
    nodes, last = [node("Gemm", ["inputs", shared.SKIP, shared.BIAS], ["line"])], "inputs"
    for at, (matrix, offsets) in enumerate(zip(matrices, biases, strict=True)):
        tensors |= {f"weights{at}": matrix, f"bias{at}": offsets}
        nodes.append(node("Relu" if at else "Identity", [last], [f"hidden{at}"]))
        last = f"layer{at}"
        nodes.append(node("Gemm", [f"hidden{at}", f"weights{at}", f"bias{at}"], [last]))
    nodes.append(node("Sum", ["line", last] if matrices else ["line"], ["outputs"]))
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["N", size])]
        for name, size in zip(("inputs", "outputs"), skip.shape, strict=True)
    ]
    stored = [numpy_helper.from_array(t.astype(np.float64), name) for name, t in tensors.items()]
    proto = helper.make_model(
        helper.make_graph(nodes, "dbautoml", ends[0], ends[1], stored),
        opset_imports=[helper.make_opsetid("", OPSETS[""])],
        ir_version=IR_VERSION,
    )
    helper.set_model_props(proto, {shared.LAYERS: str(len(matrices))})
    return np.frombuffer(proto.SerializeToString(), np.uint8)


def _lightgbm(lesson: Lesson) -> Parameters:
    import lightgbm

    from dbautoml.training.algorithms.lightgbm import read_trees

    columns, targets, weights = _step_table(lesson)
    edges = tuple(find_edges(column.astype(np.float64), 62) for column in columns)
    bins = np.column_stack([to_bins(*pair) for pair in zip(columns, edges, strict=True)])
    rounds = int(np.clip(len(targets) ** 0.5 / 2 * lesson.effort**0.3, 40, 600))
    settings = {
        "objective": "huber",
        "alpha": _LARGEST_MISS if lesson.squared else 0.3,
        "learning_rate": min(0.4, 55 / rounds) * (0.25 if lesson.squared else 1),
        "num_leaves": int(np.clip(len(targets) ** 0.5 / 6, 4, 63)),
        "min_data_in_leaf": int(np.clip(len(targets) // 100, 5, 100)),
        "feature_fraction": 0.6,
        "max_bin": 64,
        "min_data_in_bin": 1,
        "boost_from_average": False,
        "force_col_wise": True,
        "num_threads": 1,
        "seed": lesson.seed,
        "verbosity": -1,
    }
    train = bins.astype(np.float32)
    booster = lightgbm.Booster(
        settings, lightgbm.Dataset(train, targets, weight=weights, params=settings)
    )
    for _ in range(rounds):
        booster.update()  # A round with no split ends nothing: the next has other features.
        if time.monotonic() > lesson.deadline:
            break
    binned = Binned(train, train[:0], np.arange(len(edges), dtype=np.int32), edges)
    return _tree_graph(read_trees(booster.model_to_string(), binned, 1), len(edges))


def _step_table(lesson: Lesson) -> tuple[Matrix, Floats, Floats]:
    """(features, pairs) for a few of each window's steps, with their targets and weights."""
    generator, horizon = np.random.default_rng(lesson.seed), lesson.outlook.horizon
    pairs = int(200_000 * lesson.effort**0.7)
    sample = _Sample.draw(lesson, pairs // 3, generator)
    share, parts, done = pairs / sample.later.size, [], 0
    for windows, targets in sample.parts(lesson, Windows):
        drawn = generator.random(targets.shape) < min(share, 12 / horizon)
        rows, steps = np.nonzero(drawn & ~np.isnan(targets))
        parts.append((windows.step_columns(rows, steps), targets[rows, steps], rows + done))
        done += len(targets)
    columns, targets, rows = (np.hstack(each) for each in zip(*parts, strict=True))
    return columns, targets, sample.weights[rows]


def _tree_graph(trees: m.Trees, inputs: int) -> Parameters:
    columns = tuple(Column(f"input{at}", "number") for at in range(inputs))
    manifest = Manifest("regression", "scaled", "float", "DOUBLE", "mae", columns)
    member = m.Member("lightgbm", (trees,), 1.0, np.zeros(1), "identity", 1.0)
    features = tuple(map(m.Value, range(inputs)))
    model = m.Model(manifest, features, (member,), -1e9, 1e9, 1.0, np.zeros(1))
    return np.frombuffer(write_blob(model), np.uint8)


CANDIDATES = {
    "lightgbm": Candidate(_lightgbm, "dbautoml.training.algorithms.lightgbm", 1e-4, fixed=6),
    "adjusted_network": Candidate(partial(_network, "adjusted_network"), None, 3e-5, fixed=6),
    "network": Candidate(partial(_network, "network"), None, 2e-5, fixed=6),
    "linear": Candidate(_linear, None, 1e-5, fixed=1),
}
