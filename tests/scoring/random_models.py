"""Seeded random models of every kind, and rows that probe their edges."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa

from dbautoml.manifest import NULL_TEXT, Column, Manifest
from dbautoml.scoring import model as m

# Rows and thresholds share this grid, so that many values lie exactly on a threshold.
GRID = np.arange(-600, 600) / 100
WORDS = ("a", "b", "", "né", "it's", "eight ch", "sixteen letters!", "x" * 40, "x" * 39 + "y")
COLUMNS = (
    Column("x", "number"),
    Column('a"b', "number"),
    Column("prediction", "number"),
    Column("/0", "date"),
    Column("Größe (m²)", "category"),
    Column("select", "category"),
    Column("unused", "number"),
)
PARTS = ("month", "day", "weekday", "day_of_year", "second_of_day")
TASKS = ("binary", "multiclass", "regression")
KINDS = ("trees", "forest", "symmetric", "linear", "network", "kernel", "neighbours", "subgraph")
TEXT_CODE, NUMBER_CODE = 4, 6


def random_rows(rng, count):
    def with_nulls(values):
        return pa.array(values, mask=rng.random(count) < 0.15)

    words = np.array([*WORDS, "unseen", "a  ", " a", " ", "x" * 41])
    arrays = [
        with_nulls(rng.choice(GRID, count)),
        with_nulls(rng.choice(GRID, count)),
        with_nulls(rng.integers(-2, 6, count)),
        with_nulls(rng.integers(-3e9, 5e9, count).astype("datetime64[s]")),
        with_nulls(rng.choice(words, count)),
        with_nulls(rng.choice(words[:3], count)),
        with_nulls(rng.random(count)),
    ]
    return pa.record_batch(arrays, names=[column.name for column in COLUMNS])


def random_features(rng):
    return [
        m.Value(0),
        m.Value(1),
        m.Value(2),
        m.Value(3),
        m.TextCode(4, (*WORDS, NULL_TEXT)),
        m.TextCode(5, ("b", "a")),
        m.NumberCode(2, np.array([-1.0, 0.0, 2.0, 5.0])),
        m.Pair(4, 5, 3),
        m.NumberCode(7, np.arange(0.0, 33, 2)),
        m.Lookup(8, rng.choice(GRID, 18)),
        m.Lookup(4, np.r_[rng.choice(GRID, 10), np.nan]),
        m.TextCode(5, ()),
        *(m.DatePart(3, part) for part in PARTS),
        *(m.Arithmetic(operator, 0, 2) for operator in "-+*/"),
    ]


def random_trees(rng, features, sizes, width=1, vector=False):
    """Trees with the given numbers of nodes, each grown by splitting a random leaf."""
    roots, left, right, leaves = [], [], [], 0
    for size in sizes:
        roots.append(0)
        open_branches = [(roots, len(roots) - 1)]
        for _ in range(size):
            side, parent = open_branches.pop(rng.integers(len(open_branches)))
            side[parent] = len(left)
            open_branches += [(left, len(left)), (right, len(left))]
            left.append(0)
            right.append(0)
        for side, parent in open_branches:
            side[parent] = ~leaves
            leaves += 1
    return m.Trees(
        roots=np.array(roots, np.int32),
        first_output=rng.integers(1 if vector else width, size=len(sizes), dtype=np.int32),
        feature=rng.choice(features, len(left)).astype(np.int32),
        threshold=_thresholds(rng, len(left)),
        left=np.array(left, np.int32),
        right=np.array(right, np.int32),
        values=rng.normal(0, 0.3, (leaves, width if vector else 1)),
    )


def _thresholds(rng, shape):
    odd = rng.choice([-np.inf, np.inf, 0.0, -0.0, 1.0, 15.0, 180.0], shape)
    return np.where(rng.random(shape) < 0.2, odd, rng.choice(GRID, shape))


def with_ramps(rng, dense):
    """Adds ramps that meet, on a number and on a date, and a few that overlap them."""
    number, date = np.sort(rng.choice(GRID, 21, replace=False)), np.linspace(-2e9, 4e9, 7)
    starts, ends = np.r_[number[:-1], date[:-1], 1, -9], np.r_[number[1:], date[1:], -2, 3]
    ones = np.ones(len(starts))
    added = {
        "feature": np.repeat([1, 3, 1], [20, 6, 2]).astype(np.int32),
        "center": (starts + ends) / 2,
        "scale": 1 / (ends - starts),
        "low": -ones / 2,
        "high": ones / 2,
        "softness": 0 * ones,
        "missing": rng.normal(size=len(ones)),
    }
    return replace(dense, **{name: np.r_[getattr(dense, name), v] for name, v in added.items()})


def random_dense(rng, features):
    size = int(rng.integers(0, 12))
    tables = [(TEXT_CODE, rng.normal(size=(rng.choice([11, 99]), 3))), (NUMBER_CODE, np.eye(5))]
    dense = m.Dense(
        feature=rng.choice(features, size).astype(np.int32),
        center=rng.normal(size=size),
        scale=rng.normal(size=size),
        low=-3 * rng.random(size),
        high=3 * rng.random(size),
        softness=rng.random(size) * rng.integers(2),
        missing=rng.normal(size=size),
        embeddings=tuple(m.Embedding(*t) for t in tables[rng.integers(3) if size else 0 :]),
    )
    if rng.integers(2):
        dense = with_ramps(rng, dense)
    size = len(dense.feature) + sum(each.table.shape[1] for each in dense.embeddings)
    if rng.random() < 0.3:
        return replace(dense, projection=rng.normal(0, 0.5, (size, 5))), 5
    return dense, size


def random_body(rng, kind, exact, inexact, width, small):
    if kind == "trees":
        return random_trees(rng, exact, rng.choice([0, 1, 5, 30, 63], 21), width)
    if kind == "forest":
        features = exact[:2] if rng.integers(2) else exact
        sizes = [3, 40, 0] if small else [3, 255, 256, 0, 900, rng.choice([300, 10_100])]
        return random_trees(rng, features, sizes, width, bool(rng.integers(2)))
    if kind == "symmetric":
        shape = (19, int(rng.integers(1, 9)))
        values = rng.normal(0, 0.3, (19, 2 ** shape[1], width))
        features = rng.choice(exact, shape).astype(np.int32)
        return m.SymmetricTrees(features, _thresholds(rng, shape), values)
    dense, size = random_dense(rng, exact + inexact)
    if kind in ("linear", "network"):
        sizes = (
            [size, width]
            if kind == "linear"
            else [size, *([13, 8] if small else [45, 41, 8]), width]
        )
        layers = tuple(
            m.Layer(rng.normal(0, 0.4, shape), rng.normal(size=shape[1]))
            for shape in pairwise(sizes)
        )
        skip = rng.normal(0, 0.3, (size, width)) if rng.integers(2) else None
        return m.Network(dense, layers, skip)
    if kind == "subgraph":
        return m.Subgraph(dense, _naive_bayes(size, width))
    count = 9 if small else int(rng.choice([9, 300]))
    points, targets = rng.normal(size=(count, size)), rng.normal(0, 0.5, (count, width))
    if kind == "kernel":
        return m.Kernel(dense, str(rng.choice(["gaussian", "laplace"])), 0.2, points, targets)
    points[1] = points[0]
    mass, prior = rng.random(count), rng.normal(size=width)
    return m.Neighbours(dense, points, targets, mass, 8, 0.1, prior, 0.01)


@cache
def _naive_bayes(size, width):
    from onnx import TensorProto, helper, numpy_helper
    from skl2onnx import to_onnx
    from sklearn.naive_bayes import GaussianNB

    rows = np.random.default_rng(0).normal(size=(200, size))
    fitted = GaussianNB().fit(rows, np.arange(200) % max(width, 2))
    graph = (proto := to_onnx(fitted, rows, target_opset=21, options={"zipmap": False})).graph
    graph.initializer.append(numpy_helper.from_array(np.arange(width), "kept"))
    graph.node.append(helper.make_node("Gather", ["probabilities", "kept"], ["out"], axis=1))
    del graph.output[:]
    graph.output.append(helper.make_tensor_value_info("out", TensorProto.DOUBLE, [None, width]))
    return proto.SerializeToString()


def manifest_for(task, columns=COLUMNS, classes=3):
    labels = {"regression": (), "binary": ("007", "it's"), "multiclass": map(str, range(classes))}
    return Manifest(task, "y", "text", "VARCHAR", "log_loss", columns, tuple(labels[task]))


def model_of(column, features, body):
    member = m.Member("only", (body,), 1, np.zeros(1), "identity", 1)
    manifest = manifest_for("regression", (column,))
    return m.Model(manifest, features, (member,), -np.inf, np.inf, 1, np.zeros(1))


def echo_model(column, feature):
    """Returns its one feature, or -1 where that is missing."""
    one, zero = np.ones(1), np.zeros(1)
    dense = m.Dense(np.zeros(1, np.int32), zero, one, -1e300 * one, 1e300 * one, zero, -one)
    return model_of(column, (feature,), m.Network(dense, (m.Layer(np.ones((1, 1)), zero),)))


def chain(depth):
    """One tree that counts from 0 to its feature, a level at a time."""
    nodes, first = np.arange(depth, dtype=np.int32), np.zeros(1, np.int32)
    right = np.append(nodes[1:], np.int32(~depth))
    values = np.arange(depth + 1.0)[:, None]
    return m.Trees(first, first, 0 * nodes, nodes.astype(float), ~nodes, right, values)


def random_model(seed, kinds=KINDS, small=False):
    """A stack of three members. The seed also chooses the task."""
    rng = np.random.default_rng(seed)
    task = TASKS[seed % 3]
    manifest = manifest_for(task, classes=int(rng.choice([3, 11])))
    width = manifest.width
    weights = tuple(rng.random(width) + 0.5) if task == "multiclass" and seed % 2 else ()
    manifest = replace(manifest, threshold=0.4, class_weights=weights)
    features = random_features(rng)
    exact, inexact = list(range(len(features))), [len(features)]
    features.append(m.SignedLog(0, 2.0))
    links = ["identity", "exp"] if task == "regression" else ["logistic", "logistic", "identity"]
    members = []
    for number, weight in enumerate([0.3 * rng.integers(2), 0.3, 0.4]):
        chosen = rng.choice(kinds, rng.integers(0 if number == 1 else 1, 4))
        bodies = tuple(random_body(rng, kind, exact, inexact, width, small) for kind in chosen)
        link = str(rng.choice(links))
        members.append(m.Member("m", bodies, 0.7, rng.normal(size=width), link, weight, 0.5))
        exact = [*exact, len(features)]
        features.append(m.MemberOutput(number, int(rng.integers(width))))
    low, high = (-4.0, np.inf) if task == "regression" else (1e-3, 1 - 1e-3)
    offset = rng.normal(size=width)
    return m.Model(manifest, tuple(features), tuple(members), low, high, 1.1, offset)
