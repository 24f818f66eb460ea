"""Where the compiled scorer changes its method. The cost estimates follow the same lines."""

import numpy as np

from dbautoml.scoring.model import Embedding, Indices

# The labels of a tree with up to this many nodes fit a byte.
SMALL_NODES = 255
# A larger tree than this is quicker split only at its top, and walked from there.
WHOLLY_SPLIT_NODES = 2500
_TOP_NODES = 511


def split_counts(node_counts: Indices) -> Indices:
    """How many of each tree's nodes are put to all the rows at once."""
    return np.where(node_counts > WHOLLY_SPLIT_NODES, _TOP_NODES, node_counts)


def is_folded(embedding: Embedding) -> bool:
    """Whether the table is short enough to multiply into the next layer in advance."""
    codes, size = embedding.table.shape
    return bool(codes <= max(64, 2 * size))
