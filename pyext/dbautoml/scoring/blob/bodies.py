"""Each kind of body as ONNX nodes, from a matrix of features to (rows, width)."""

from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from dbautoml.scoring import model as m
from dbautoml.scoring.blob import subgraph
from dbautoml.scoring.blob.graph import INT64, Tensor
from dbautoml.scoring.blob.layout import Layout
from dbautoml.scoring.structure import LAPLACE_FLOOR, dense_size, node_counts

_BRANCH_GT = 3


def write_body(body: m.Body, matrix: Tensor, layout: Layout, width: int) -> Tensor:
    if isinstance(body, m.Trees) and body.values.shape[1] == 1:
        return _scalar_trees(body, matrix, layout, width)
    if isinstance(body, m.Trees):
        return _vector_trees(body, matrix, layout)

    def compute(rows: Tensor) -> Tensor:
        if isinstance(body, m.SymmetricTrees):
            return _symmetric_trees(body, rows, layout.stored_positions(body, matrix), layout)
        inputs = _dense(body.inputs, rows, matrix, layout)
        match body:
            case m.Network():
                return _network(body, inputs, layout)
            case m.Kernel():
                return _kernel(body, inputs, layout)
            case m.Neighbours():
                return _neighbours(body, inputs, layout)
            case m.Subgraph():
                return _subgraph(body, inputs, layout)

    return layout.graph.in_chunks(matrix, compute, _numbers_per_row(body, width), width)


def _numbers_per_row(body: m.Body, width: int) -> int:
    match body:
        case m.Trees() | m.SymmetricTrees():
            return body.feature.size
        case m.Network():
            return int(max(max(layer.weights.shape) for layer in body.layers))
        case m.Kernel():
            return len(body.centres)
        case m.Neighbours():
            return len(body.points)
        case m.Subgraph():
            return dense_size(body.inputs) * width


def _ensemble(
    trees: m.Trees, rows: Tensor, positions: Any, weights: Any, tree_targets: Any, targets: int
) -> Tensor:
    # A missing value fails "greater than" and takes the false branch, with no flag needed.
    return rows.apply(
        "TreeEnsemble",
        n_targets=targets,
        tree_roots=trees.roots,
        nodes_featureids=positions,
        nodes_modes=numpy_helper.from_array(np.full(len(positions), _BRANCH_GT, np.uint8)),
        nodes_splits=numpy_helper.from_array(trees.threshold.astype(np.float64)),
        nodes_truenodeids=np.maximum(trees.right, ~trees.right),
        nodes_trueleafs=(trees.right < 0).astype(np.int8),
        nodes_falsenodeids=np.maximum(trees.left, ~trees.left),
        nodes_falseleafs=(trees.left < 0).astype(np.int8),
        leaf_targetids=np.repeat(tree_targets, node_counts(trees) + 1),
        leaf_weights=numpy_helper.from_array(weights.astype(np.float64)),
    )


def _scalar_trees(trees: m.Trees, matrix: Tensor, layout: Layout, width: int) -> Tensor:
    positions = layout.positions(trees, matrix)
    total = _ensemble(trees, matrix, positions, trees.values[:, 0], trees.first_output, width)
    layout.note(trees, None, node=total.name, matrix=matrix.name)
    return total


def _vector_trees(trees: m.Trees, matrix: Tensor, layout: Layout) -> Tensor:
    """A leaf of TreeEnsemble holds one number, so here it holds its row in a table."""
    count, (leaves, width) = len(trees.roots), trees.values.shape
    values = layout.graph.constant(trees.values.astype(np.float64))

    def compute(rows: Tensor) -> Tensor:
        positions = layout.positions(trees, matrix)
        reached = _ensemble(trees, rows, positions, np.arange(leaves), np.arange(count), count)
        layout.note(
            trees, None, node=reached.name, matrix=matrix.name, values={"tensor": values.name}
        )
        return values.apply("Gather", reached.cast(INT64)).sum(axis=1, keep=False)

    return layout.graph.in_chunks(matrix, compute, count * width, width)


def _symmetric_trees(
    trees: m.SymmetricTrees, rows: Tensor, positions: Tensor, layout: Layout
) -> Tensor:
    """Spelled out as nodes, they would take four times the space and seconds to load."""
    count, depth = trees.feature.shape
    asked = rows.apply("Transpose").apply("Gather", positions)  # (trees, depth, rows)
    bits = asked.apply("Greater", layout.stored(trees, "threshold").reshape(count, depth, 1))
    powers = layout.graph.constant(2 ** np.arange(depth, dtype=np.float32))
    leaves = (powers @ bits.cast(TensorProto.FLOAT)).cast(INT64)
    first_leaves = np.arange(count, dtype=np.int64)[:, None] << depth
    values = layout.stored(trees, "values").reshape(count << depth, -1)
    return values.apply("Gather", leaves + first_leaves).sum(axis=0, keep=False)


def _dense(dense: m.Dense, rows: Tensor, matrix: Tensor, layout: Layout) -> Tensor:
    blocks = []
    if len(dense.feature):
        x = rows.apply("Gather", layout.stored_positions(dense, matrix), axis=1)
        z = (x - layout.stored(dense, "center")) * layout.stored(dense, "scale")
        absent = z.apply("IsNaN")
        z = z.apply("Max", layout.stored(dense, "low")).apply("Min", layout.stored(dense, "high"))
        if dense.softness.any():
            z /= (z * z * layout.stored(dense, "softness") + 1).apply("Sqrt")
        blocks.append(absent.apply("Where", layout.stored(dense, "missing"), z))
    for embedding in dense.embeddings:
        codes = rows.apply("Gather", np.array(layout.positions(embedding, matrix)), axis=1)
        blocks.append(layout.stored(embedding, "table").apply("Gather", codes.cast(INT64)))
    vector = layout.graph.concat(blocks)
    return vector if dense.projection is None else vector @ layout.stored(dense, "projection")


def _network(network: m.Network, inputs: Tensor, layout: Layout) -> Tensor:
    x = inputs
    for depth, layer in enumerate(network.layers):
        x = x.apply("Relu") if depth else x
        x = x.apply("Gemm", layout.stored(layer, "weights"), layout.stored(layer, "bias"))
    return x if network.skip is None else x + inputs @ layout.stored(network, "skip")


def _squared_distances(inputs: Tensor, points: Tensor) -> Tensor:
    norms = points.apply("ReduceSumSquare", np.array([1]), keepdims=0)
    partial = inputs.apply("Gemm", points, norms, alpha=-2.0, transB=1)
    return (partial + inputs.apply("ReduceSumSquare", np.array([1]))).apply("Relu")


def _kernel(kernel: m.Kernel, inputs: Tensor, layout: Layout) -> Tensor:
    distances = _squared_distances(inputs, layout.stored(kernel, "centres"))
    if kernel.shape == "gaussian":
        exponent = distances * -kernel.gamma
    else:
        exponent = (distances * kernel.gamma + LAPLACE_FLOOR).apply("Sqrt").apply("Neg")
    return exponent.apply("Exp") @ layout.stored(kernel, "coefficients")


def _neighbours(body: m.Neighbours, inputs: Tensor, layout: Layout) -> Tensor:
    graph = layout.graph
    distances = _squared_distances(inputs, layout.stored(body, "points"))
    nearest, which = graph.fresh(), graph.fresh()
    graph.add("TopK", [distances, graph.constant([body.k + 1])], [nearest, which], largest=0)
    closeness = (nearest + body.softening).apply("Reciprocal")
    edge = closeness.slice(body.k, body.k + 1, axis=1)
    weights = (closeness - edge) * layout.stored(body, "mass").apply("Gather", which)
    targets = layout.stored(body, "targets").apply("Gather", which)
    votes = (weights.apply("Unsqueeze", np.array([2])) * targets).sum(axis=1, keep=False)
    prior = layout.stored(body, "prior") * body.prior_weight
    return (votes + prior) / (weights.sum(axis=1) + body.prior_weight)


def _subgraph(body: m.Subgraph, inputs: Tensor, layout: Layout) -> Tensor:
    graph = layout.graph
    name = f"Estimator{len(graph.functions)}"
    graph.functions.append(subgraph.model_as_function(body.graph, name))
    layout.note(body, "graph", function=name)
    return graph.add(name, [inputs], [graph.fresh()], subgraph.DOMAIN)
