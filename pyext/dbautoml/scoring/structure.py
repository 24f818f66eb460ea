"""What in a model depends on what, and the same model without its dead weight."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dbautoml.scoring.model import (
    Body,
    Dense,
    Encoded,
    Encoder,
    Feature,
    Indices,
    Member,
    MemberOutput,
    Model,
    Ngrams,
    Reader,
    ReaderOutput,
    SymmetricTrees,
    TextCode,
    Trees,
    Value,
)

# The constant under the root of a Laplace kernel, and the exp link's largest exponent.
LAPLACE_FLOOR = 1e-4
EXP_LIMIT = 700.0

_SOURCE_FIELDS = ("source", "left", "right")


def sources(feature: Feature) -> dict[str, int]:
    """The features that this one is computed from, by the field that names each."""
    return {name: getattr(feature, name) for name in _SOURCE_FIELDS if hasattr(feature, name)}


def bodies(model: Model) -> Iterator[Body]:
    return (body for member in model.members for body in member.bodies)


def read_features(readers: Iterable[Body]) -> list[int]:
    """The features that the bodies read directly, ascending."""
    found: set[int] = set()
    for body in readers:
        reader = body if isinstance(body, Trees | SymmetricTrees) else body.inputs
        found.update(np.flatnonzero(np.bincount(reader.feature.ravel())).tolist())
        if isinstance(reader, Dense):
            found.update(int(each.feature) for each in reader.embeddings)
    return sorted(found)


def reader_columns(reader: Reader) -> tuple[int, ...]:
    return (reader.column,) if isinstance(reader, Ngrams) else reader.columns


def reader_outputs(reader: Reader) -> int:
    return len(reader.bias) + (len(reader.flags) if isinstance(reader, Ngrams) else 0)


def encoded_readers(model: Model) -> list[Encoded]:
    return [reader for reader in model.readers if isinstance(reader, Encoded)]


def block_bytes(encoder: Encoder) -> int:
    return sum(part.weights.nbytes for block in encoder.blocks for part in vars(block).values())


def used_columns(model: Model) -> list[int]:
    """The columns that a feature or a reader takes, ascending."""
    direct = {each.column for each in model.features if isinstance(each, Value | TextCode)}
    return sorted(direct.union(*map(reader_columns, model.readers)))


def first_readers(features: Iterable[Feature]) -> list[int]:
    """For each feature, the first member that may read it: later than 0 only in a stack."""
    first: list[int] = []
    for feature in features:
        own = feature.member + 1 if isinstance(feature, MemberOutput) else 0
        first.append(max([own, *(first[source] for source in sources(feature).values())]))
    return first


def dense_size(dense: Dense) -> int:
    if dense.projection is not None:
        return int(dense.projection.shape[1])
    return len(dense.feature) + sum(int(each.table.shape[1]) for each in dense.embeddings)


def node_counts(trees: Trees) -> Indices:
    """How many nodes each tree has. Each has one more leaf."""
    counts = np.zeros(len(trees.roots), np.int32)
    branching = trees.roots >= 0
    counts[branching] = np.diff(trees.roots[branching], append=len(trees.feature))
    return counts


def score_limits(model: Model) -> tuple[float, float]:
    """A classifier's limits on the scale where its members are pooled: logits, or logs.

    A member with the logistic link is clipped there, which spares a round trip that loses digits.
    """
    limits, is_softmax = np.array([model.low, model.high]), model.manifest.task == "multiclass"
    with np.errstate(divide="ignore"):
        low, high = np.log(limits if is_softmax else limits / (1 - limits))
    return float(low), float(high)


def simplified(model: Model) -> Model:
    """The same predictions with nothing unused, no empty body and no tree that is one leaf."""
    model = _without_unused_features(model)
    kept = sorted({each.reader for each in model.features if isinstance(each, ReaderOutput)})
    features = tuple(
        replace(each, reader=kept.index(each.reader)) if isinstance(each, ReaderOutput) else each
        for each in model.features
    )
    return replace(model, features=features, readers=tuple(model.readers[at] for at in kept))


def _without_unused_features(model: Model) -> Model:
    members = tuple(map(_without_constants, model.members))
    used = set(read_features(body for member in members for body in member.bodies))
    for number in reversed(range(len(model.features))):
        if number in used:
            used.update(sources(model.features[number]).values())
    if len(used) == len(model.features):
        return replace(model, members=members)
    kept = sorted(used)
    numbers = np.zeros(len(model.features), np.int32)
    numbers[kept] = range(len(kept))
    return replace(
        model,
        features=tuple(_renumbered_feature(model.features[number], numbers) for number in kept),
        members=tuple(
            replace(member, bodies=tuple(_renumbered(body, numbers) for body in member.bodies))
            for member in members
        ),
    )


def _without_constants(member: Member) -> Member:
    offset = np.array(member.offset, dtype=np.float64)
    kept = []
    for body in member.bodies:
        if isinstance(body, Trees) and (body.roots < 0).any():
            for tree in np.flatnonzero(body.roots < 0):
                leaf, first = body.values[~body.roots[tree]], body.first_output[tree]
                offset[first : first + len(leaf)] += member.scale * leaf
            body = _without_lone_leaves(body)
        if not isinstance(body, Trees | SymmetricTrees) or len(body.feature):
            kept.append(body)
    return replace(member, bodies=tuple(kept), offset=offset)


def _without_lone_leaves(trees: Trees) -> Trees:
    lone = trees.roots < 0
    kept = np.ones(len(trees.values), np.bool_)
    kept[~trees.roots[lone]] = False
    numbers = np.cumsum(kept, dtype=np.int32) - 1

    def children(old: Indices) -> Indices:
        return np.where(old < 0, ~numbers[np.maximum(~old, 0)], old)

    return replace(
        trees,
        roots=trees.roots[~lone],
        first_output=trees.first_output[~lone],
        left=children(trees.left),
        right=children(trees.right),
        values=trees.values[kept],
    )


def _renumbered_feature(feature: Any, numbers: Indices) -> Any:
    return replace(feature, **{name: int(numbers[old]) for name, old in sources(feature).items()})


def _renumbered(body: Body, numbers: Indices) -> Body:
    if isinstance(body, Trees | SymmetricTrees):
        return replace(body, feature=numbers[body.feature])
    dense = body.inputs
    embeddings = tuple(replace(e, feature=int(numbers[e.feature])) for e in dense.embeddings)
    inputs = replace(dense, feature=numbers[dense.feature], embeddings=embeddings)
    return replace(body, inputs=inputs)
