"""A fitted model as plain arrays: what training makes, the blob stores and the scorer runs.

Columns become features, features feed bodies, a member adds up its bodies, and the model blends
its members. All arithmetic is in double. A member has `width` outputs: one for regression and for
binary (the positive class), and one per class otherwise. A text column reaches the features
through a reader, whose weights alone are in single precision.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dbautoml.manifest import Manifest

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Indices = NDArray[np.int32]

# Readers. Each turns a row's text into a few numbers, none of them missing.


@dataclass(frozen=True, eq=False)
class Ngrams:
    """A linear model of the terms that a text holds, each counted once.

    Its outputs are `sum(weights) / sqrt(1 + sum(mass)) + bias`, and then a 1 or a 0 for each of
    the `flags`, by whether the text holds that term. `text.terms` says what a term is.
    """

    column: int
    terms: tuple[str, ...]
    mass: Singles  # (terms,)
    weights: Singles  # (terms, scores)
    bias: Floats  # (scores,)
    flags: Indices  # positions in `terms`


@dataclass(frozen=True, eq=False)
class Affine:
    """`x @ weights + bias`; or, with one dimension of weights, a layer normalisation."""

    weights: Singles
    bias: Singles


@dataclass(frozen=True, eq=False)
class Block:
    """One layer of a transformer, as BERT has it."""

    attend: Affine  # to the queries, keys and values
    merge: Affine
    merged_norm: Affine
    expand: Affine
    contract: Affine
    norm: Affine


@dataclass(frozen=True, eq=False)
class Encoder:
    """A transformer of BERT's family, with its tokenizer."""

    name: str
    tokenizer: bytes  # as the JSON of the tokenizers library
    heads: int
    epsilon: float
    words: Singles  # (vocabulary, size)
    positions: Singles  # (most tokens, size)
    norm: Affine
    blocks: tuple[Block, ...]
    # Added to attention, by the key's position less the query's: (heads, 2 * most tokens - 1).
    distances: Singles | None = None


@dataclass(frozen=True, eq=False)
class Encoded:
    """A linear model of the encoder's view of the columns' texts, joined by spaces.

    That view is the mean over the first `tokens` tokens, after each of the `pooled` blocks.
    """

    columns: tuple[int, ...]
    encoder: Encoder
    tokens: int
    pooled: tuple[int, ...]
    weights: Floats  # (len(pooled) * size, outputs)
    bias: Floats


Reader = Ngrams | Encoded

# Features. Each is one double per row, NaN where missing, and refers only to earlier features.


@dataclass(frozen=True, eq=False)
class Value:
    """A number or date column as it is."""

    column: int


@dataclass(frozen=True, eq=False)
class TextCode:
    """A category column's position in `levels`, or `len(levels)` where it is not there."""

    column: int
    levels: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class NumberCode:
    """A feature's position in `keys` (whole numbers, ascending), or `len(keys)`, also for NaN."""

    source: int
    keys: Floats


@dataclass(frozen=True, eq=False)
class Pair:
    """Two codes as one whole number: `left * stride + right`."""

    left: int
    right: int
    stride: int


@dataclass(frozen=True, eq=False)
class Lookup:
    """`values[code]`, where `source` is a code. There is a value for the unseen code too."""

    source: int
    values: Floats


@dataclass(frozen=True, eq=False)
class DatePart:
    """A part of a date in UTC. Days and months count from 1, and Monday is weekday 0."""

    source: int
    part: Literal["month", "day", "weekday", "day_of_year", "second_of_day"]


@dataclass(frozen=True, eq=False)
class Arithmetic:
    """Two features combined; NaN where the result is not finite."""

    operator: Literal["-", "+", "*", "/"]
    left: int
    right: int


@dataclass(frozen=True, eq=False)
class SignedLog:
    """`sign(x) * log(1 + |x| * scale)`. Not exact across engines, so trees never split on it."""

    source: int
    scale: float


@dataclass(frozen=True, eq=False)
class MemberOutput:
    """One raw output of a member, before its link, for the members after it: a stack."""

    member: int
    output: int


@dataclass(frozen=True, eq=False)
class ReaderOutput:
    """One output of a reader."""

    reader: int
    output: int


Feature = (
    Value | TextCode | NumberCode | Pair | Lookup | DatePart | Arithmetic | SignedLog
    | MemberOutput | ReaderOutput
)  # fmt: skip

# Bodies. Each maps the features to `width` raw numbers per row.


@dataclass(frozen=True, eq=False)
class Trees:
    """The sum of binary trees. A row goes right where `value > threshold`, so never if missing.

    In `roots`, `left` and `right`, n >= 0 is a node and n < 0 is the leaf `~n`. A tree's nodes
    are contiguous, as are its leaves, and a child comes after its parent. A tree adds its leaf's
    row of `values` to the outputs from `first_output` on.
    """

    roots: Indices  # (trees,)
    first_output: Indices  # (trees,)
    feature: Indices  # (nodes,)
    threshold: Floats  # (nodes,), -inf to set only the missing values apart
    left: Indices  # (nodes,)
    right: Indices  # (nodes,)
    values: Floats  # (leaves, 1) or (leaves, width)


@dataclass(frozen=True, eq=False)
class SymmetricTrees:
    """The sum of trees that ask one question per level.

    Bit `level` of the leaf's number is set where `value > threshold`, and never for a missing
    value. A threshold of -inf sets only the missing values apart; +inf pads a shallower tree.
    """

    feature: Indices  # (trees, depth), depth from 1 to 8
    threshold: Floats  # (trees, depth)
    values: Floats  # (trees, 2 ** depth, width)


@dataclass(frozen=True, eq=False)
class Embedding:
    """A row of `table` for each code of `feature`. An identity table is a one-hot encoding."""

    feature: int
    table: Floats  # (codes, size)


@dataclass(frozen=True, eq=False)
class Dense:
    """A vector per row: the scaled features, then the embeddings, all times `projection`.

    Entry i is `z / sqrt(1 + softness * z**2)` for `z = clip((x - center) * scale, low, high)`,
    or `missing` where x is NaN. A feature may appear many times. The limits are finite.
    """

    feature: Indices
    center: Floats
    scale: Floats
    low: Floats
    high: Floats
    softness: Floats
    missing: Floats
    embeddings: tuple[Embedding, ...] = ()
    projection: Floats | None = None  # (entries, size)


@dataclass(frozen=True, eq=False)
class Layer:
    weights: Floats  # (inputs, outputs)
    bias: Floats


@dataclass(frozen=True, eq=False)
class Network:
    """Layers with ReLU between them, plus `inputs @ skip`. One layer is a linear model."""

    inputs: Dense
    layers: tuple[Layer, ...]
    skip: Floats | None = None


@dataclass(frozen=True, eq=False)
class Kernel:
    """`similarity @ coefficients`, from each centre's squared distance d.

    A Gaussian similarity is `exp(-gamma * d)`; a Laplace one is `exp(-sqrt(gamma * d + 1e-4))`,
    where the constant keeps rounding near zero from growing under the root.
    """

    inputs: Dense
    shape: Literal["gaussian", "laplace"]
    gamma: float
    centres: Floats  # (centres, size)
    coefficients: Floats  # (centres, width)


@dataclass(frozen=True, eq=False)
class Neighbours:
    """A weighted mean of the `k` nearest points' targets and of `prior`.

    With squared distances d, a point weighs `mass * (1 / (d + softening) - 1 / (edge + softening))`
    where `edge` is the d of neighbour k + 1. Weights fade to zero there, so ties cannot matter.
    """

    inputs: Dense
    points: Floats  # (points, size), more than k
    targets: Floats  # (points, width)
    mass: Floats  # (points,)
    k: int
    softening: float
    prior: Floats  # (width,)
    prior_weight: float


@dataclass(frozen=True, eq=False)
class Subgraph:
    """A scikit-learn estimator as skl2onnx wrote it: one double input, and one of `width` out."""

    inputs: Dense
    graph: bytes  # a serialised ModelProto


Body = Trees | SymmetricTrees | Network | Kernel | Neighbours | Subgraph
Link = Literal["identity", "logistic", "exp"]


@dataclass(frozen=True, eq=False)
class Member:
    """`link(scale * sum(bodies) + offset)`. With no bodies it is a constant.

    The logistic link is a softmax for multiclass, and otherwise a sigmoid of each output. The exp
    link is `exp(min(raw, 700)) - shift`.
    """

    name: str
    bodies: tuple[Body, ...]
    scale: float
    offset: Floats  # (width,)
    link: Link
    weight: float  # in the blend; 0 for a member that only feeds a stack
    shift: float = 0.0


@dataclass(frozen=True, eq=False)
class Model:
    """The members' outputs, blended and calibrated.

    A regressor gives `slope * clip(sum(weight * output), low, high) + offset`. A classifier gives
    `logistic(slope * sum(weight * f(output)) + offset)`, where `f(p) = logit(clip(p, low, high))`,
    or the log for multiclass.
    """

    manifest: Manifest
    features: tuple[Feature, ...]
    members: tuple[Member, ...]
    low: float
    high: float
    slope: float
    offset: Floats  # (width,)
    readers: tuple[Reader, ...] = ()
