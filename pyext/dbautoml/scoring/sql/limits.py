"""Whether a model is of a kind and size that SQL can hold."""

import numpy as np

from dbautoml.scoring import model as m
from dbautoml.scoring.strategy import is_folded
from dbautoml.scoring.structure import bodies, dense_size, simplified

# A term is a tree's node or a weight. Each query plans them all afresh.
MAX_TERMS = 15_000
# DuckDB refuses an expression nested 1,000 deep, and a tree's level takes several.
_MAX_DEPTH = 100
# An array is one constant, and is parsed much faster than as many terms.
_ITEMS_PER_TERM = 10


def obstacle(model: m.Model, max_terms: int = MAX_TERMS) -> str | None:
    """Why the model cannot be SQL, in words that follow "because"; None if it can."""
    model = simplified(model)
    if reason := lasting_obstacle(model):
        return reason
    for member in model.members:
        if any(isinstance(body, m.Neighbours | m.Subgraph) for body in member.bodies):
            return f'its member "{member.name}" is of a kind that SQL cannot hold'
    if (terms := term_count(model)) > max_terms:
        return f"it has {terms:,} terms, and SQL can hold {max_terms:,}"
    if any(isinstance(body, m.Trees) and _too_deep(body) for body in bodies(model)):
        return f"it has a tree of more than {_MAX_DEPTH} levels"
    return None


def lasting_obstacle(model: m.Model) -> str | None:
    """An obstacle that a smaller imitation of the model would have too."""
    if model.readers:
        return "it reads free text"
    return "it predicts sets of labels" if model.manifest.task == "multilabel" else None


def term_count(model: m.Model) -> int:
    """Roughly how many operations the SQL spells out, which is what planning it costs."""
    width = model.manifest.width
    features = sum(map(feature_terms, model.features))
    return round(features + sum(map(_body_terms, bodies(model))) + 4 * width * len(model.members))


def feature_terms(feature: m.Feature) -> float:
    match feature:
        case m.TextCode(_, items) | m.NumberCode(_, items) | m.Lookup(_, items):
            return 3 + len(items) / _ITEMS_PER_TERM
        case m.DatePart():
            return 10
    return 2


def _body_terms(body: m.Body) -> float:
    match body:
        case m.Trees():
            width = body.values.shape[1]
            tables = len(body.roots) * width + body.values.size / _ITEMS_PER_TERM
            return float(len(body.feature) + (tables if width > 1 else 0))
        case m.SymmetricTrees():
            return float(
                body.feature.size + body.values[:, 0].size + body.values.size / _ITEMS_PER_TERM
            )
        case m.Network():
            first, *later = body.layers
            outputs = len(first.bias) + (0 if body.skip is None else body.skip.shape[1])
            return _dense_terms(body.inputs, outputs) + sum(layer.weights.size for layer in later)
        case m.Kernel():
            centres = len(body.centres)
            return (
                centres * (dense_size(body.inputs) + 4)
                + body.coefficients.size
                + _dense_terms(body.inputs, 1)
            )
    return 0


def _dense_terms(dense: m.Dense, outputs: int) -> float:
    """The vector and its product with a matrix."""
    terms = 4.0 * len(dense.feature)
    if dense.projection is not None:
        terms, outputs = terms + dense_size(dense) * outputs, dense_size(dense)
    for embedding in dense.embeddings:
        codes, size = embedding.table.shape
        column = 1 + codes / _ITEMS_PER_TERM
        terms += outputs * column if is_folded(embedding) else size * (column + outputs)
    return terms + len(dense.feature) * outputs


def _too_deep(trees: m.Trees) -> bool:
    level = trees.roots
    for _ in range(_MAX_DEPTH):
        children = np.concatenate([trees.left[level], trees.right[level]])
        level = children[children >= 0]
    return bool(len(level))
