"""Asks each distinct question once for all of a model's trees, and lays the trees out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dbautoml.scoring.model import Floats, Indices, SymmetricTrees, Trees
from dbautoml.scoring.native.kernels import arranging
from dbautoml.scoring.native.kernels import trees as kernels
from dbautoml.scoring.native.kernels.tiles import TILE
from dbautoml.scoring.native.kernels.trees import FAN, GROUP, NODE_WORDS, RANKS, SET, SPLIT_WORDS
from dbautoml.scoring.native.primitives import Doubles, Int8s, Int32s, Int64s
from dbautoml.scoring.native.program import Matrix, Program, aligned_zeros, call, hash_slots
from dbautoml.scoring.strategy import SMALL_NODES, WHOLLY_SPLIT_NODES, split_counts
from dbautoml.scoring.structure import node_counts

# Up to this many rows always walk, and so need no answers.
_WALKED_ROWS = 4


class TreePlanner:
    def __init__(self, program: Program, bodies: Sequence[Trees | SymmetricTrees]) -> None:
        self._program = program
        features, thresholds, questions = _distinct_questions(bodies)
        self._questions = dict(zip(bodies, questions, strict=True))

        order = np.lexsort((thresholds, features))
        self._features, self._thresholds = features[order], thresholds[order]
        numbers = np.arange(len(order))
        ranks = numbers - np.searchsorted(self._features, self._features)
        planes = np.cumsum(ranks == 0) - 1
        # Set 0 stays empty. Each feature then has one set for each of its ranks.
        self._sorted_places = np.column_stack([planes * RANKS, ranks, (numbers + planes + 2) * SET])
        self._places = np.empty((len(order), 3), np.int32)
        self._places[order] = self._sorted_places

        plane_count = int(np.count_nonzero(ranks == 0))
        self._ranks = program.reserve(Int32s, plane_count * RANKS)
        self._splitting = (
            program.reserve(Int64s, (1 + len(order) + plane_count) * SET),
            program.reserve(Int64s, (WHOLLY_SPLIT_NODES + 4) * SET),
            program.reserve(Int8s, GROUP * TILE),
        )
        self._walkers = program.reserve(Int32s, 2 * TILE)

    def add_questions(self, feature: int, values: Doubles) -> None:
        """Answers the questions about a feature that has just been computed."""
        first, end = self._features.searchsorted([feature, feature + 1])
        if first == end:
            return
        ranks_at, _, answers_at = self._sorted_places[first]
        ranks, answers = self._ranks + ranks_at, self._splitting[0] + (answers_at - SET)
        add, many = self._program.add, range(_WALKED_ROWS + 1, TILE + 1)
        add(kernels.rank_rows, values, *search_index(self._thresholds[first:end]), ranks)
        add(kernels.answer_questions, ranks, end - first, answers, rows=many)

    def add_symmetric(self, body: SymmetricTrees, out: Matrix) -> None:
        count, depth = body.feature.shape
        nodes = np.zeros((count * depth, NODE_WORDS), np.int32)
        splits = np.zeros((count * depth, SPLIT_WORDS), np.int32)
        places = self._places[self._questions[body]].T
        nodes[:, kernels.RANKS_AT], nodes[:, kernels.RANK], splits[:, kernels.ANSWERS_AT] = places
        numbers, depths = np.arange(count), np.full(count, depth)
        trees = np.column_stack([numbers * depth, depths, depths, numbers << depth])
        leaves = (_with_slack(body.values), out.size, out.start, out.stride)
        many = self._add_walk(trees, True, nodes, leaves)
        splitting = (splits, True, *self._splitting)
        self._program.add(kernels.add_small_trees, count, trees, *splitting, *leaves, rows=many)

    def add_trees(self, body: Trees, out: Matrix) -> None:
        sizes = node_counts(body)
        split = split_counts(sizes)
        every = np.column_stack([body.roots, sizes, split, body.roots + np.arange(len(sizes))])
        nodes, splits, exits, values = self._arrange(body, every)
        # The trees of one output and one kind are a step.
        steps = 2 * body.first_output + (sizes > SMALL_NODES)
        for step in sorted(set(steps.tolist())):
            output, is_large = divmod(step, 2)
            trees = every[steps == step]
            leaves = (values, body.values.shape[1], out.start + output, out.stride)
            many = self._add_walk(trees, False, nodes, leaves)
            if is_large:
                kernel: Any = kernels.add_large_trees
                how: Any = (*self._splitting, exits, nodes, self._ranks, self._walkers)
            else:
                kernel, how = kernels.add_small_trees, (False, *self._splitting)
            self._program.add(kernel, len(trees), trees, splits, *how, *leaves, rows=many)

    def _add_walk(self, trees: Any, symmetric: bool, nodes: Indices, leaves: Any) -> range:
        """Adds the step for tiles of few rows, and returns the sizes that it leaves."""
        size, split = trees[:, [kernels.NODE_COUNT, kernels.SPLIT_COUNT]].mean(axis=0)
        # Splitting four nodes costs about as much as walking one row down one level.
        most = max(_WALKED_ROWS, int(split / 4 / np.log2(size + 1)))
        walking = (symmetric, nodes, self._ranks, self._walkers)
        few = range(1, most + 1)
        self._program.add(kernels.walk_trees, len(trees), trees, *walking, *leaves, rows=few)
        return range(most + 1, TILE + 1)

    def _arrange(self, body: Trees, trees: Any) -> tuple[Indices, Indices, Indices, Floats]:
        nodes = np.zeros((len(body.feature), NODE_WORDS), np.int32)
        splits = np.zeros((len(body.feature), SPLIT_WORDS), np.int32)
        exits, old_leaves = (np.zeros(len(body.values), np.int32) for _ in range(2))
        queue = np.empty(2 * trees[:, kernels.NODE_COUNT].max(), np.int32)
        given = (len(trees), trees, self._questions[body], self._places, body.left, body.right)
        call(arranging.arrange_trees, *given, queue, nodes, splits, exits, old_leaves)
        return nodes, splits, exits, _with_slack(body.values.take(old_leaves, axis=0))


def search_index(thresholds: Floats) -> tuple[Floats, int]:
    """The index that `rank_rows` searches, and its number of levels."""
    parts: list[Floats] = []
    level = np.append(thresholds, np.inf)
    while not parts or len(level) > 1:
        level = np.concatenate([level, np.full(-len(level) % FAN, np.inf)])
        parts = [np.full(8, float(len(level))), level, *parts]
        level = level[FAN - 1 :: FAN]
    return np.concatenate(parts, out=aligned_zeros(sum(map(len, parts)))), len(parts) // 2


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
        call(arranging.number_questions, *asked, table, len(table) - 1, numbers, found)
    features, bits = found[1 : found[0, 0] + 1].T
    return features, bits.view(np.float64), questions


def _with_slack(values: Floats) -> Floats:
    """A vector load of the last leaf may reach seven numbers past it."""
    return values.ravel() if values.shape[-1] == 1 else np.append(values, np.zeros(7))
