"""Where the compiled scorer changes its method. The cost estimates follow the same lines."""

import numpy as np
from numpy.typing import NDArray

from dbautoml.scoring.model import Dense, Embedding, Indices, Layer

# The labels of a tree with up to this many nodes fit a byte.
SMALL_NODES = 255
# A larger tree than this is quicker split only at its top, and walked from there.
WHOLLY_SPLIT_NODES = 10_000
_TOP_NODES = 1023
# Knots of a curve that lie within this many units of rounding are one.
KNOT_ULPS = 4
_CURVE_ERROR = 1e-10
_FEWEST_RAMPS = 5


def split_counts(node_counts: Indices) -> Indices:
    """How many of each tree's nodes are put to all the rows at once."""
    return np.where(node_counts > WHOLLY_SPLIT_NODES, _TOP_NODES, node_counts)


def curved_entries(dense: Dense) -> NDArray[np.bool_]:
    """Which entries are ramps of a feature that has many.

    Times any weights, those add up to one broken line, which is read between two of its knots.
    """
    with np.errstate(all="ignore"):
        steepness = np.abs(dense.scale)
        furthest = np.abs(dense.center) + (np.abs(dense.low) + np.abs(dense.high)) / steepness
        error = KNOT_ULPS * np.spacing(furthest) * steepness
    is_ramp = (dense.softness == 0) & (error < _CURVE_ERROR)
    # Two knots apart, and no overflow between any two.
    is_ramp &= (dense.high - dense.low > 1e-3) & (furthest < 1e100)
    counts = np.bincount(dense.feature, is_ramp) if len(is_ramp) else np.zeros(0)
    return np.asarray(is_ramp & (counts[dense.feature] >= _FEWEST_RAMPS))


def skips_zeros(layer: Layer) -> bool:
    """Whether a layer after a ReLU is wide enough to pay for listing the inputs that are left."""
    return len(layer.bias) >= 32


def is_folded(embedding: Embedding) -> bool:
    """Whether the table is short enough to multiply into the next layer in advance."""
    codes, size = embedding.table.shape
    return bool(codes <= max(64, 2 * size))
