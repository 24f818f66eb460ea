"""Bins features once for all of a model's trees, and lays the trees out for the kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dbautoml.scoring.model import Floats, Indices, SymmetricTrees, Trees
from dbautoml.scoring.native.kernels import trees as kernels
from dbautoml.scoring.native.kernels.tiles import TILE
from dbautoml.scoring.native.kernels.trees import BIAS, BYTE_LIMIT, GROUP, NODE_WORDS, PLANE
from dbautoml.scoring.native.primitives import Doubles, Int8s, Int32s
from dbautoml.scoring.native.program import Matrix, Program, aligned_zeros, call, hash_slots
from dbautoml.scoring.structure import node_counts

# Putting every node to 64 rows costs about as much as walking this many.
_WALKED_ROWS = 3


class TreePlanner:
    def __init__(self, program: Program, bodies: Sequence[Trees | SymmetricTrees]) -> None:
        self._program = program
        features, thresholds, questions = _distinct_questions(bodies)
        self._questions = dict(zip(bodies, questions, strict=True))

        order = np.lexsort((thresholds, features))
        features = features[order]
        bins = (np.arange(len(order)) - np.searchsorted(features, features)) % BYTE_LIMIT
        planes = np.cumsum(bins == 0) - 1
        self._plane_features, self._plane_sizes = features[bins == 0], np.bincount(planes)
        self._edges = aligned_zeros(len(self._plane_sizes), 256 + 16)
        self._edges[:] = np.inf
        self._edges[planes, bins] = thresholds[order]
        self._edges[:, 256:] = self._edges[:, 15:256:16]
        # Each question's plane and bin.
        self._tests = np.empty((len(order), 2), np.int32)
        self._tests[order] = np.column_stack([planes * PLANE, bins - BIAS])

        self._planes = program.reserve(Int8s, len(self._plane_sizes) * PLANE)
        self._labels = program.reserve(Int8s, GROUP * TILE)
        self._places = program.reserve(Int32s, 2 * TILE)

    def add_planes(self, feature: int, values: Doubles) -> None:
        """Bins a feature that has just been computed."""
        for plane in range(*self._plane_features.searchsorted([feature, feature + 1])):
            edges, size = self._edges[plane], self._plane_sizes[plane]
            self._program.add(kernels.fill_plane, values, edges, size, self._planes + plane * PLANE)

    def add_symmetric(self, body: SymmetricTrees, out: Matrix) -> None:
        count, depth = body.feature.shape
        # The kernel shifts each answer in from below, so it asks for the highest bit first.
        tests = self._tests[self._questions[body].reshape(count, depth)[:, ::-1]]
        nodes = np.zeros((count, depth, NODE_WORDS), np.int32)
        nodes[..., kernels.PLANE_AT] = tests[..., 0]
        nodes[..., kernels.BIN_AND_LABEL] = tests[..., 1] & 255
        numbers = np.arange(count)
        trees = np.column_stack([numbers * depth, np.full(count, depth), numbers << depth])
        leaves = (self._planes, _with_slack(body.values), out.size)
        target = (out.start, out.stride)
        self._program.add(kernels.add_trees, count, trees, nodes, 1, *leaves, self._labels, *target)

    def add_trees(self, body: Trees, out: Matrix) -> None:
        sizes = node_counts(body)
        trees = np.column_stack([body.roots, sizes, body.roots + np.arange(len(sizes))])
        nodes, exits, values = self._arrange(body, trees)
        leaves = (self._planes, values, body.values.shape[1])
        few, many = range(1, _WALKED_ROWS + 1), range(_WALKED_ROWS + 1, TILE + 1)
        add = self._program.add
        for output in sorted(set(body.first_output.tolist())):
            target = (out.start + output, out.stride)
            for is_deep in (False, True):
                chosen = (body.first_output == output) & ((sizes > BYTE_LIMIT) == is_deep)
                if not chosen.any():
                    continue
                shape = (chosen.sum(), trees[chosen].astype(np.int32), nodes)
                add(kernels.walk_trees, *shape, *leaves, self._places, *target, rows=few)
                if is_deep:
                    add(
                        kernels.add_deep_trees,
                        *shape,
                        exits,
                        *leaves,
                        self._places,
                        *target,
                        rows=many,
                    )
                else:
                    add(kernels.add_trees, *shape, 0, *leaves, self._labels, *target, rows=many)

    def _arrange(self, body: Trees, trees: Any) -> tuple[Indices, Indices, Floats]:
        nodes = np.zeros((len(body.feature), NODE_WORDS), np.int32)
        exits, old_leaves = (np.zeros(len(body.values), np.int32) for _ in range(2))
        queue = np.empty(2 * trees[:, kernels.NODE_COUNT].max(), np.int32)
        given = (self._questions[body], self._tests, body.left, body.right)
        call(kernels.arrange_trees, len(trees), trees, *given, queue, nodes, exits, old_leaves)
        return nodes, exits, _with_slack(body.values.take(old_leaves, axis=0))


def _distinct_questions(
    bodies: Sequence[Trees | SymmetricTrees],
) -> tuple[Any, Floats, list[Indices]]:
    """Each distinct question's feature and threshold, and the question at each body's nodes."""
    total = sum(body.feature.size for body in bodies)
    table, found = np.zeros(hash_slots(total), np.int32), np.zeros((total + 1, 2), np.int64)
    questions = [np.empty(body.feature.size, np.int32) for body in bodies]
    for body, numbers in zip(bodies, questions, strict=True):
        bits = np.ascontiguousarray(body.threshold, np.float64).view(np.int64)
        asked = (len(numbers), body.feature, bits)
        call(kernels.number_questions, *asked, table, len(table) - 1, numbers, found)
    features, bits = found[1 : found[0, 0] + 1].T
    return features, bits.view(np.float64), questions


def _with_slack(values: Floats) -> Floats:
    """A vector load of the last leaf may reach seven numbers past it."""
    return values.ravel() if values.shape[-1] == 1 else np.append(values, np.zeros(7))
