"""Estimates the compiled scorer's microseconds per row, in a large batch on one core.

The constants were fitted on an AMD Zen 3 core. Ratios between bodies carry over to other
processors better than the times themselves.
"""

import math

import numpy as np

from dbautoml.scoring import model as m
from dbautoml.scoring.strategy import (
    SMALL_NODES,
    curved_entries,
    is_folded,
    skips_zeros,
    split_counts,
)
from dbautoml.scoring.structure import block_bytes, dense_size, node_counts

# All in nanoseconds.
_NODE = 0.007
_LEAF = 0.5
_LEAF_VECTOR = 1.4  # for each eight outputs
_LARGE_TREE = 2.0
_WALKED_LEVEL = 35.0  # for each doubling of a tree beyond its split nodes
_RANKING = 4.0
_ENTRY = 1.2
_PRODUCT = 0.044
_TERM_INPUTS = 2.5  # how many written inputs a term of a sparse vector costs
_AFTER_RELU = 0.75
_SIMILARITY = {"gaussian": 0.9, "laplace": 1.3}
_POINT = 0.2
_NEIGHBOUR = 45.0
_SUBGRAPH, _SUBGRAPH_ENTRY = 400.0, 6.0
_ENCODER_BYTE = 0.007  # for each token
_NGRAMS_US, _NGRAM_SCORE_US = 4.0, 0.15


def estimate_us(body: m.Body) -> float:
    """The body alone, without the features that it shares with others."""
    match body:
        case m.Trees():
            nanoseconds = _trees(body)
        case m.SymmetricTrees():
            nanoseconds = len(body.values) * _leaf(body.values.shape[-1])
        case m.Network():
            nanoseconds = _network(body)
        case m.Kernel():
            (centres, size), width = body.centres.shape, body.coefficients.shape[1]
            each = _product(size + 1, 8) / 8 + _SIMILARITY[body.shape] + _product(1, width)
            nanoseconds = _vector(body.inputs) + centres * each
        case m.Neighbours():
            (points, size), kept = body.points.shape, body.k + 1
            scan = _product(size + 1, points) + points * _POINT
            # Points in random order displace one of the nearest this many times.
            nanoseconds = _vector(body.inputs) + scan + _NEIGHBOUR * kept * math.log(points / kept)
        case m.Subgraph():
            size = dense_size(body.inputs)
            nanoseconds = _vector(body.inputs) + _SUBGRAPH + size * _SUBGRAPH_ENTRY
    return float(nanoseconds) / 1000


def reader_us(reader: m.Reader) -> float:
    """For a sentence of 20 words."""
    if isinstance(reader, m.Ngrams):
        return _NGRAMS_US + len(reader.bias) * _NGRAM_SCORE_US
    return min(reader.tokens, 25) * block_bytes(reader.encoder) * _ENCODER_BYTE / 1000


def _leaf(width: int) -> float:
    return _LEAF if width == 1 else _LEAF_VECTOR * math.ceil(width / 8)


def _trees(trees: m.Trees) -> float:
    sizes = node_counts(trees)
    sizes = sizes[sizes > 0]
    split = split_counts(sizes)
    walked = np.log2(sizes / split) * _WALKED_LEVEL
    each = _leaf(trees.values.shape[1]) + split * _NODE + (sizes > SMALL_NODES) * _LARGE_TREE
    return float((each + walked).sum())


def _product(inputs: float, outputs: int) -> float:
    return inputs * math.ceil(outputs / 8) * 8 * _PRODUCT


def _first_product(dense: m.Dense, outputs: int) -> float:
    curved = curved_entries(dense)
    curves, written = len(set(dense.feature[curved].tolist())), int((~curved).sum())
    embedded = sum(each.table.shape[1] for each in dense.embeddings if not is_folded(each))
    terms = 2 * curves + sum(map(is_folded, dense.embeddings))
    inputs = written + embedded + terms * _TERM_INPUTS
    return (written + terms) * _ENTRY + curves * _RANKING + _product(inputs, outputs)


def _vector(dense: m.Dense) -> float:
    if dense.projection is None:
        return dense_size(dense) * _ENTRY
    return _first_product(dense, dense_size(dense))


def _network(network: m.Network) -> float:
    dense, (first, *later) = network.inputs, network.layers
    if dense.projection is None:
        start = _first_product(dense, len(first.bias))
    else:
        start = _vector(dense) + _product(*first.weights.shape)
    shares = (_AFTER_RELU if skips_zeros(layer) else 1 for layer in later)
    return start + sum(
        s * _product(*layer.weights.shape) for s, layer in zip(shares, later, strict=True)
    )
