"""A model's meaning, written plainly from the descriptions of its types."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, logit, softmax

from dbautoml.scoring import model as m
from dbautoml.scoring.columns import read_columns
from dbautoml.scoring.features import dense_matrix, evaluate_feature
from dbautoml.scoring.runtime import open_session


class Features(dict):
    def __init__(self, model, columns, raw):
        self.model, self.columns, self.raw = model, columns, raw

    def __missing__(self, number):
        feature = self.model.features[number]
        if isinstance(feature, m.MemberOutput):
            return self.raw[feature.member][:, feature.output]
        self[number] = evaluate_feature(feature, self.columns, self)
        return self[number]


def reference_values(model, rows):
    task, shape = model.manifest.task, (len(rows), model.manifest.width)
    raw, outputs = [], []
    features = Features(model, read_columns(rows, model.manifest.columns), raw)
    for member in model.members:
        total = sum((_body(body, features, shape) for body in member.bodies), np.zeros(shape))
        raw.append(member.scale * total + member.offset)
        outputs.append(_link(raw[-1], member.link, member.shift))
    weights = [member.weight for member in model.members]

    def scaled(output):
        clipped = np.clip(output, model.low, model.high)
        return {"regression": np.asarray, "binary": logit, "multiclass": np.log}[task](clipped)

    if task != "regression":
        blend = np.tensordot(weights, [scaled(output) for output in outputs], 1)
    else:
        blend = scaled(np.tensordot(weights, outputs, 1))
    result = model.slope * blend + model.offset
    if task == "regression":
        return result
    result = _link(result, "logistic")
    return np.hstack([1 - result, result]) if task == "binary" else result


def _link(raw, link, shift=0.0):
    if link == "logistic":
        return expit(raw) if raw.shape[1] == 1 else softmax(raw, axis=1)
    return np.exp(np.minimum(raw, 700)) - shift if link == "exp" else raw


def _body(body, features, shape):
    if isinstance(body, m.Trees):
        return _trees(body, features, shape)
    if isinstance(body, m.SymmetricTrees):
        total = np.zeros(shape)
        for asked, limits, values in zip(body.feature, body.threshold, body.values, strict=True):
            bits = [features[f] > limit for f, limit in zip(asked, limits, strict=True)]
            total += values[sum(bit << level for level, bit in enumerate(bits))]
        return total
    x = dense_matrix(body.inputs, features)
    if isinstance(body, m.Network):
        hidden = x
        for layer in body.layers:
            output = hidden @ layer.weights + layer.bias
            hidden = np.maximum(output, 0)
        return output if body.skip is None else output + x @ body.skip
    if isinstance(body, m.Kernel):
        d = body.gamma * cdist(x, body.centres, "sqeuclidean")
        return np.exp(-d if body.shape == "gaussian" else -np.sqrt(d + 1e-4)) @ body.coefficients
    if isinstance(body, m.Neighbours):
        d = cdist(x, body.points, "sqeuclidean") + body.softening
        weights = body.mass * np.maximum(1 / d - 1 / np.sort(d)[:, [body.k]], 0)
        votes = weights @ body.targets + body.prior_weight * body.prior
        return votes / (weights.sum(axis=1, keepdims=True) + body.prior_weight)
    session = open_session(body.graph)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def _trees(trees, features, shape):
    total = np.zeros(shape)
    for root, first in zip(trees.roots, trees.first_output, strict=True):
        pending = [(root, np.arange(shape[0]))]
        while pending:
            node, rows = pending.pop()
            if node < 0:
                total[rows, first : first + trees.values.shape[1]] += trees.values[~node]
            elif len(rows):
                right = features[trees.feature[node]][rows] > trees.threshold[node]
                pending += [(trees.left[node], rows[~right]), (trees.right[node], rows[right])]
    return total
