"""Turns networks, kernels and neighbours into matrix products."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from dbautoml.scoring import model as m
from dbautoml.scoring.native.kernels import dense as kernels
from dbautoml.scoring.native.kernels.tiles import TILE
from dbautoml.scoring.native.plan_vectors import Vector, VectorPlanner
from dbautoml.scoring.native.primitives import Doubles, Int32s
from dbautoml.scoring.native.program import Matrix, Program, Workspace
from dbautoml.scoring.strategy import skips_zeros

# Points whose distances from a tile of rows fit the processor's second cache.
_BLOCK = 120


class DensePlanner:
    def __init__(self, program: Program, features: Doubles) -> None:
        self._program = program
        self._vectors = VectorPlanner(program, features)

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
        vectors = self._vectors
        x = vectors.inputs(network.inputs)
        if network.skip is not None:
            vectors.product(x, m.Layer(network.skip, np.zeros(out.size)), out, add=True)
        for layer, following in pairwise(network.layers):
            hidden = self._program.matrix(len(layer.bias))
            vectors.product(x, layer, hidden, least=0.0)
            x = vectors.positives(hidden) if skips_zeros(following) else Vector.of(hidden)
        vectors.product(x, network.layers[-1], out, add=True)

    def _kernel(self, kernel: m.Kernel, out: Matrix) -> None:
        shape = (kernel.gamma, kernel.shape == "laplace")
        for first, block in self._distances(kernel.inputs, kernel.centres):
            self._program.add(kernels.similarities, block.start, block.stride, block.size, *shape)
            layer = m.Layer(kernel.coefficients[first : first + block.size], np.zeros(out.size))
            self._vectors.product(Vector.of(block), layer, out, add=True)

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

        x, session = self._vectors.whole_inputs(body.inputs), open_session(body.graph)
        name = session.get_inputs()[0].name

        def step(workspace: Workspace, rows: int) -> None:
            inputs = np.ascontiguousarray(workspace.rows(x, rows))
            workspace.rows(out, rows)[:] += session.run(None, {name: inputs})[0]

        self._program.add_python(step)

    def _distances(self, dense: m.Dense, points: m.Floats) -> Iterator[tuple[int, Matrix]]:
        """Squared distances to one block of points after another, with each block's first."""
        x = self._vectors.whole_inputs(dense)
        self._program.add(kernels.append_norms, x.start, x.stride, x.size)
        x, distances = replace(x, size=x.size + 1), self._program.matrix(_BLOCK)
        weights = np.vstack([-2 * points.T, np.ones(len(points))])
        norms = np.square(points).sum(axis=1)
        for first in range(0, len(points), _BLOCK):
            layer = m.Layer(weights[:, first : first + _BLOCK], norms[first : first + _BLOCK])
            block = replace(distances, size=len(layer.bias))
            self._vectors.product(Vector.of(x), layer, block, least=0.0)
            yield first, block
