"""Turns networks, kernels and neighbours into matrix products."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dbautoml.scoring import model as m
from dbautoml.scoring.native.kernels import dense as kernels
from dbautoml.scoring.native.kernels.tiles import TILE
from dbautoml.scoring.native.primitives import Doubles, Int32s, Int64s
from dbautoml.scoring.native.program import Matrix, Program, Workspace, aligned_zeros, padded
from dbautoml.scoring.strategy import is_folded
from dbautoml.scoring.structure import dense_size

# Points whose distances from a tile of rows fit the processor's second cache.
_BLOCK = 120

# Embeddings, each with the position of its first entry in the vector.
_Folded = tuple[tuple[m.Embedding, int], ...]


class DensePlanner:
    def __init__(self, program: Program, features: Doubles) -> None:
        self._program = program
        self._features = features

    def add(self, body: m.Network | m.Kernel | m.Neighbours | m.Subgraph, out: Matrix) -> None:
        with self._program.temporaries():
            match body:
                case m.Network():
                    self._network(body, out)
                case m.Kernel():
                    self._kernel(body, out)
                case m.Neighbours():
                    self._neighbours(body, out)
                case m.Subgraph():
                    self._subgraph(body, out)

    def _network(self, network: m.Network, out: Matrix) -> None:
        dense = network.inputs
        if dense.projection is None:
            x, folded = self._entries(dense, fold=True)
        else:
            x, folded = self._vector(dense), ()
        if network.skip is not None:
            self._product(x, m.Layer(network.skip, np.zeros(out.size)), out, folded, add=True)
        for layer in network.layers[:-1]:
            hidden = self._program.matrix(len(layer.bias))
            self._product(x, layer, hidden, folded, least=0.0)
            x, folded = hidden, ()
        self._product(x, network.layers[-1], out, folded, add=True)

    def _kernel(self, kernel: m.Kernel, out: Matrix) -> None:
        shape = (kernel.gamma, kernel.shape == "laplace")
        for first, block in self._distances(kernel.inputs, kernel.centres):
            self._program.add(kernels.similarities, block.start, block.stride, block.size, *shape)
            layer = m.Layer(kernel.coefficients[first : first + block.size], np.zeros(out.size))
            self._product(block, layer, out, add=True)

    def _neighbours(self, body: m.Neighbours, out: Matrix) -> None:
        program, slots = self._program, TILE * (body.k + 1)
        nearest = (body.k, program.reserve(Doubles, slots), program.reserve(Int32s, slots))
        for first, block in self._distances(body.inputs, body.points):
            program.add(
                kernels.keep_nearest, block.start, block.stride, first, block.size, *nearest
            )
        votes = (body.softening, body.mass, body.targets, body.prior, body.prior_weight)
        program.add(kernels.add_votes, *nearest, *votes, out.size, out.start, out.stride)

    def _subgraph(self, body: m.Subgraph, out: Matrix) -> None:
        # Most models have no subgraph, and are spared the import of onnxruntime.
        from dbautoml.scoring.runtime import open_session

        x, session = self._vector(body.inputs), open_session(body.graph)
        name = session.get_inputs()[0].name

        def step(workspace: Workspace, rows: int) -> None:
            inputs = np.ascontiguousarray(workspace.rows(x, rows))
            workspace.rows(out, rows)[:] += session.run(None, {name: inputs})[0]

        self._program.add_python(step)

    def _distances(self, dense: m.Dense, points: m.Floats) -> Iterator[tuple[int, Matrix]]:
        """Squared distances to one block of points after another, with each block's first."""
        x = self._vector(dense)
        self._program.add(kernels.append_norms, x.start, x.stride, x.size)
        x, distances = replace(x, size=x.size + 1), self._program.matrix(_BLOCK)
        weights = np.vstack([-2 * points.T, np.ones(len(points))])
        norms = np.square(points).sum(axis=1)
        for first in range(0, len(points), _BLOCK):
            layer = m.Layer(weights[:, first : first + _BLOCK], norms[first : first + _BLOCK])
            block = replace(distances, size=len(layer.bias))
            self._product(x, layer, block, least=0.0)
            yield first, block

    def _vector(self, dense: m.Dense) -> Matrix:
        """The whole vector, with room for one more entry."""
        x, folded = self._entries(dense, fold=dense.projection is not None)
        if dense.projection is None:
            return x
        size = dense_size(dense)
        projected = replace(self._program.matrix(size + 1), size=size)
        self._product(x, m.Layer(dense.projection, np.zeros(size)), projected, folded)
        return projected

    def _entries(self, dense: m.Dense, fold: bool) -> tuple[Matrix, _Folded]:
        """The vector before its projection, less the embeddings to fold into the next product."""
        size = position = len(dense.feature)
        folded, written = [], []
        for embedding in dense.embeddings:
            entries = embedding.table.shape[1]
            if fold and is_folded(embedding):
                folded.append((embedding, position))
            else:
                written.append((embedding, size))
                size += entries
            position += entries
        x = replace(self._program.matrix(size + 8), size=size)
        if written:
            self._program.add(kernels.clear, x.start, x.stride)
        if len(dense.feature):
            parts = (dense.center, dense.scale, dense.low, dense.high, dense.softness)
            entries = (len(dense.feature), dense.feature, np.column_stack([*parts, dense.missing]))
            self._program.add(kernels.scale_features, *entries, self._features, x.start, x.stride)
        for embedding, at in written:
            self._embed([embedding], x.start + at, x.stride)
        return x, tuple(folded)

    def _embed(self, embeddings: Sequence[m.Embedding], out: Doubles, stride: int) -> None:
        """Adds up embeddings of one size."""
        ends = np.cumsum([0, *(len(each.table) for each in embeddings)])
        size = embeddings[0].table.shape[1]
        table = aligned_zeros(ends[-1], padded(size))
        np.concatenate([each.table for each in embeddings], out=table[:, :size])
        codes = (len(embeddings), [each.feature for each in embeddings], ends, self._features)
        chosen = self._program.reserve(Int64s, len(embeddings))
        self._program.add(kernels.add_embeddings, *codes, table, padded(size), chosen, out, stride)

    def _product(
        self,
        x: Matrix,
        layer: m.Layer,
        out: Matrix,
        folded: _Folded = (),
        *,
        add: bool = False,
        least: float = -np.inf,
    ) -> None:
        if folded and not add:
            self._program.add(kernels.clear, out.start, out.stride)
        kept, products = np.ones(len(layer.weights), np.bool_), []
        for embedding, position in folded:
            own = slice(position, position + embedding.table.shape[1])
            kept[own] = False
            products.append(replace(embedding, table=_times(embedding.table, layer.weights[own])))
        if products:
            self._embed(products, out.start, out.stride)
        panels = _panels(layer.weights[kept], layer.bias)
        result = (out.size, add or bool(folded), least, out.start, out.stride)
        self._program.add(kernels.multiply, x.start, x.stride, x.size, panels, *result)


def _times(table: m.Floats, weights: m.Floats) -> m.Floats:
    """`table @ weights`, without waking BLAS's threads inside a database."""
    rows, columns = np.nonzero(table)
    if len(rows) <= len(table) and (np.diff(rows) > 0).all():
        product = np.zeros((len(table), weights.shape[1]))
        product[rows] = table[rows, columns, None] * weights[columns]
        return product
    return np.asarray(np.einsum("ij,jk->ik", table, weights))


def _panels(weights: m.Floats, bias: m.Floats) -> m.Floats:
    inputs, outputs = weights.shape
    whole = np.zeros((inputs + 1, padded(outputs)))
    whole[0, :outputs], whole[1:, :outputs] = bias, weights
    panels = aligned_zeros(padded(outputs) // 8, inputs + 1, 8)
    panels[:] = whole.reshape(inputs + 1, -1, 8).swapaxes(0, 1)
    return panels
