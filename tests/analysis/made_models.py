"""Models built by hand, whose right answers are known without a fit."""

import numpy as np
import pyarrow as pa

from dbautoml.analysis.background import Background
from dbautoml.analysis.snapshot import Kept
from dbautoml.manifest import Column, Manifest
from dbautoml.scoring import model as m
from dbautoml.scoring.blob import write_blob


def network_blob(names, layers, classes=(), target="y", kind="text"):
    """A network over number columns. `layers` are weight matrices; one is a linear model."""
    task = {0: "regression", 2: "binary"}.get(len(classes), "multiclass")
    metric = {"regression": "rmse", "binary": "auc", "multiclass": "log_loss"}[task]
    columns = tuple(Column(name, "number") for name in names)
    kind = kind if classes else "float"
    manifest = Manifest(task, target, kind, "VARCHAR", metric, columns, tuple(classes))
    size, zeros = len(names), np.zeros(manifest.width)
    none, far = np.zeros(size), np.full(size, 1e9)
    inputs = m.Dense(np.arange(size, dtype=np.int32), none, none + 1, -far, far, none, none)
    matrices = [np.array(layer, float).reshape(len(layer), -1) for layer in layers]
    body = m.Network(inputs, tuple(m.Layer(w, np.zeros(w.shape[1])) for w in matrices))
    member = m.Member("m", (body,), 1.0, zeros, "logistic" if classes else "identity", 1.0)
    low, high = (1e-12, 1 - 1e-12) if classes else (-1e300, 1e300)
    features = tuple(m.Value(at) for at in range(size))
    return write_blob(m.Model(manifest, features, (member,), low, high, 1.0, zeros))


def normal_rows(seed, rows, names):
    values = np.random.default_rng(seed).normal(size=(len(names), rows))
    return pa.table(list(values), names=list(names))


def background_for(scorer, rows):
    return Background.choose(scorer, Kept(pa.table(rows), {}))


def never():
    """A poll that finds no cancellation."""
