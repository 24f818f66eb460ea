"""Checks a model's shapes and indices. The compiled scorer trusts them, and checks none itself."""

from collections.abc import Sequence
from dataclasses import dataclass, is_dataclass
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from dbautoml.errors import InvalidArgument, InvalidModel
from dbautoml.manifest import Manifest
from dbautoml.scoring import model as m
from dbautoml.scoring.requirements import require, require_finite, require_index, require_shape
from dbautoml.scoring.spelling import date_pattern
from dbautoml.scoring.structure import first_readers, node_counts, reader_outputs, sources
from dbautoml.scoring.text.soundness import check_readers

_NUMBERS: dict[object, Any] = {int: int | np.integer, float: int | float | np.number}


@dataclass(frozen=True)
class _Scope:
    """What one member's bodies may read, and must give."""

    readable: np.ndarray[Any, np.dtype[np.bool_]]
    codes: Sequence[int | None]
    width: int


def check_model(model: m.Model) -> None:
    """Raises InvalidModel, with the reason, unless the model keeps the rules of its types."""
    _check_manifest(model.manifest)
    _check_types(model)
    check_readers(model)
    width = model.manifest.width
    codes: list[int | None] = []
    for feature in model.features:
        codes.append(_check_feature(feature, codes, model))
    first = np.array(first_readers(model.features), dtype=np.int64)
    require(any(member.weight for member in model.members), "no member has any weight")
    for number, member in enumerate(model.members):
        fits = member.link != "logistic" or model.manifest.classes
        require(fits, "a regressor has a logistic link")
        require_finite("a member's offset", member.offset, width)
        require_finite("a member's scale", np.r_[member.scale, member.weight, member.shift], 3)
        for body in member.bodies:
            _check_body(body, _Scope(first <= number, codes, width))
    least, most = (0, 1) if model.manifest.classes else (-np.inf, np.inf)
    require(least <= model.low < model.high <= most, "its limits are out of range")
    require_finite("the calibration", np.r_[model.slope, model.offset], width + 1)


def _check_types(part: Any) -> None:
    for name, kind in type(part).__annotations__.items():
        if kind is not Manifest:
            require(_is_a(getattr(part, name), kind), f"a {type(part).__name__} has a bad {name}")


def _is_a(value: Any, kind: Any) -> bool:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Literal:
        return isinstance(value, str) and value in arguments
    if origin in (Union, UnionType):
        if type(value) in arguments:
            return _is_a(value, type(value))
        return any(_is_a(value, each) for each in arguments)
    if origin is tuple and arguments[0] is str:
        return isinstance(value, tuple) and all(isinstance(text, str) for text in value)
    if origin is tuple:
        return isinstance(value, tuple) and all(_is_a(item, arguments[0]) for item in value)
    if origin is not None:
        return isinstance(value, np.ndarray)
    fits = isinstance(value, _NUMBERS.get(kind, kind))
    if fits and is_dataclass(value):
        _check_types(value)
    return fits


def _check_manifest(manifest: Manifest) -> None:
    names, classes = [column.name for column in manifest.columns], manifest.classes
    require(len(set(names)) == len(names), "two columns have one name")
    require(len(set(classes)) == len(classes), "two classes have one label")
    fits = {"regression": not classes, "binary": len(classes) == 2, "multiclass": len(classes) > 1}
    fits["multilabel"] = bool(classes)
    require(fits[manifest.task], f"a {manifest.task} model cannot have {len(classes)} classes")
    require(len(manifest.class_weights) in (0, len(classes)), "its class weights do not fit")
    thresholds = [each for each in manifest.thresholds if each > 0]
    fit = len(thresholds) == len(classes) or manifest.task != "multilabel"
    require(fit and thresholds == list(manifest.thresholds), "its thresholds do not fit")
    fit = 0 <= manifest.residual_count < 2**53 and min(manifest.residuals, default=0) >= 0
    require(fit, "its residuals are out of range")
    try:
        for column in manifest.columns:
            date_pattern(column.date_format)
    except InvalidArgument as error:
        raise InvalidModel(f"The model is not valid: {error}") from error


def _check_feature(feature: m.Feature, codes: Sequence[int | None], model: m.Model) -> int | None:
    """Returns a bound on the feature's values if they are codes, which may index a table."""
    for source in sources(feature).values():
        require_index("a feature's source", source, len(codes))
    match feature:
        case m.Value(column) | m.TextCode(column):
            require_index("a feature's column", column, len(model.manifest.columns))
            kinds = ("category",) if isinstance(feature, m.TextCode) else ("number", "date")
            require(model.manifest.columns[column].kind in kinds, "a feature misreads its column")
            if isinstance(feature, m.TextCode):
                require(len(set(feature.levels)) == len(feature.levels), "a level is repeated")
                return len(feature.levels) + 1
        case m.NumberCode(_, keys):
            require_finite("a list of keys", keys, len(keys))
            require((np.diff(keys) > 0).all(), "a list of keys is not ascending")
            return len(keys) + 1
        case m.Pair(left, right, stride):
            require_index("a pair's stride", stride, 2**40)
            lefts, rights = codes[left], codes[right]
            return (lefts - 1) * int(stride) + rights if lefts and rights else None
        case m.Lookup(source, values):
            require_shape("a lookup table", values, "fi", None)
            _require_table(values, codes[source])
            whole = ((values >= 0) & (values < 2**31) & (values == np.floor(values))).all()
            return int(values.max()) + 1 if whole else None
        case m.SignedLog(_, scale):
            require(0 <= scale < np.inf, "a logarithm's scale is out of range")
        case m.MemberOutput(member, output):
            require_index("a stacked member", member, len(model.members))
            require_index("a stacked output", output, model.manifest.width)
        case m.ReaderOutput(reader, output):
            require_index("a feature's reader", reader, len(model.readers))
            require_index("a reader's output", output, reader_outputs(model.readers[reader]))
    return None


def _require_table(table: m.Floats, codes: int | None) -> None:
    require(codes is not None and codes <= len(table), "a code is out of its table's range")


def _require_features(features: Any, scope: _Scope) -> None:
    if np.size(features):
        require_index("a feature index", features, len(scope.readable))
        in_order = scope.readable.all() or scope.readable[features].all()
        require(in_order, "a member reads its own output or a later one's, which is a cycle")


def _check_body(body: m.Body, scope: _Scope) -> None:
    match body:
        case m.Trees():
            _check_questions(body, scope, len(body.feature))
            _check_trees(body, scope.width)
        case m.SymmetricTrees():
            trees, depth = body.feature.shape
            _check_questions(body, scope, trees, depth)
            require(1 <= depth <= 8, "a symmetric tree's depth is out of range")
            require_finite("a leaf", body.values, trees, 2**depth, scope.width)
        case m.Network():
            size = inputs = _check_dense(body.inputs, scope)
            for layer in body.layers:
                require_finite("a layer", layer.weights, size, None)
                size = layer.weights.shape[1]
                require_finite("a bias", layer.bias, size)
            require(body.layers and size == scope.width, "a network has the wrong outputs")
            if body.skip is not None:
                require_finite("a skip connection", body.skip, inputs, scope.width)
        case m.Kernel():
            require(0 <= body.gamma < np.inf, "a kernel's gamma is out of range")
            require_finite("a centre", body.centres, None, _check_dense(body.inputs, scope))
            require_finite("a coefficient", body.coefficients, len(body.centres), scope.width)
        case m.Neighbours():
            require_finite("a point", body.points, None, _check_dense(body.inputs, scope))
            require_index("the number of neighbours", body.k, len(body.points))
            require_finite("a point's target", body.targets, len(body.points), scope.width)
            require_finite("a point's mass", body.mass, len(body.points))
            require_finite("the neighbours' prior", body.prior, scope.width)
            require(body.softening > 0 and body.prior_weight > 0, "neighbours could divide by 0")
        case m.Subgraph():
            _check_dense(body.inputs, scope)


def _check_questions(trees: m.Trees | m.SymmetricTrees, scope: _Scope, *shape: int) -> None:
    require_shape("a tree's features", trees.feature, "i", *shape)
    _require_features(trees.feature, scope)
    require_shape("a tree's thresholds", trees.threshold, "f", *shape)
    require(not np.isnan(trees.threshold).any(), "a threshold is NaN")


def _check_trees(trees: m.Trees, width: int) -> None:
    count, nodes = len(trees.roots), len(trees.feature)
    require_shape("the trees' roots", trees.roots, "i", count)
    require_shape("the trees' outputs", trees.first_output, "i", count)
    columns = trees.values.shape[-1]
    require(columns in (1, width), "a leaf has the wrong outputs")
    require_finite("the leaves", trees.values, nodes + count, columns)
    if count:
        require_index("a tree's output", trees.first_output, width - columns + 1)
    sizes = node_counts(trees)
    in_order = sizes.sum() == nodes and (sizes[trees.roots >= 0] > 0).all()
    require(in_order, "a tree's root is out of range")
    ends = np.cumsum(sizes, dtype=np.int32)
    leaf_ends = ends + np.arange(1, count + 1, dtype=np.int32)
    require(((trees.roots >= 0) | (trees.roots == -leaf_ends)).all(), "a root is out of range")
    own, end = np.arange(nodes, dtype=np.int32), np.repeat(ends, sizes)
    leaves_from, leaves_to = np.repeat(leaf_ends - sizes - 1, sizes), np.repeat(leaf_ends, sizes)
    # Leaves count from the end of this array, as negative indices do.
    reached = np.zeros(2 * nodes + count, np.bool_)
    reached[trees.roots] = True
    for child in (trees.left, trees.right):
        require_shape("the trees' branches", child, "i", nodes)
        require(not ((child >= 0) & (child <= own)).any(), "a tree has a cycle")
        inside = (child < end) & ((child >= 0) | ((~child >= leaves_from) & (~child < leaves_to)))
        require(inside.all(), "a tree's branch is out of range")
        reached[child] = True
    require(reached.all(), "two branches of a tree join")


def _check_dense(dense: m.Dense, scope: _Scope) -> int:
    """Returns the size of the vector."""
    size = len(dense.feature)
    require_shape("an input's features", dense.feature, "i", size)
    _require_features(dense.feature, scope)
    for array in (dense.center, dense.scale, dense.low, dense.high, dense.softness, dense.missing):
        require_finite("an input's scaling", array, size)
    require(((dense.low <= dense.high) & (dense.softness >= 0)).all(), "an input is misscaled")
    for embedding in dense.embeddings:
        _require_features(embedding.feature, scope)
        require_finite("an embedding", embedding.table, None, None)
        _require_table(embedding.table, scope.codes[embedding.feature])
        size += embedding.table.shape[1]
    require(size, "a body has no inputs")
    if dense.projection is None:
        return size
    require_finite("a projection", dense.projection, size, None)
    return int(dense.projection.shape[1])
