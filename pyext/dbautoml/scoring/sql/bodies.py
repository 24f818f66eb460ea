"""Each kind of body as the terms that it adds to each output."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from dbautoml.scoring import model as m
from dbautoml.scoring.sql.expressions import Script, Sql
from dbautoml.scoring.strategy import is_folded
from dbautoml.scoring.structure import LAPLACE_FLOOR, node_counts

Terms = list[list[Sql]]

_GROUP = 4


class BodyWriter:
    def __init__(self, script: Script, feature: Callable[[int], Sql], width: int) -> None:
        self._script = script
        self._feature = feature
        self._width = width

    def terms(self, body: m.Body) -> Terms:
        match body:
            case m.Trees():
                return self._in_groups(self._trees(body))
            case m.SymmetricTrees():
                return self._in_groups(self._symmetric_trees(body))
            case m.Network():
                return self._network(body)
            case m.Kernel():
                return self._kernel(body)
        raise TypeError(f"SQL cannot hold a {type(body).__name__}")

    def _in_groups(self, terms: Terms) -> Terms:
        """DuckDB's planning is quadratic both in an expression's size and in their number."""
        return [
            [self._script.total(own[at : at + _GROUP]).named() for at in range(0, len(own), _GROUP)]
            for own in terms
        ]

    def _above(self, feature: int, threshold: float) -> Sql:
        value = self._feature(feature)
        if threshold == -math.inf:
            return value.within("{} IS NOT NULL")
        return self._script.above(value, threshold)

    def _trees(self, trees: m.Trees) -> Terms:
        terms: Terms = [[] for _ in range(self._width)]
        first_leaf = 0
        for root, output, size in zip(
            trees.roots, trees.first_output, node_counts(trees), strict=True
        ):
            leaves = trees.values[first_leaf : first_leaf + size + 1]
            tree = partial(self._branch, trees, root, first_leaf=first_leaf)
            if leaves.shape[1] == 1:
                terms[output].append(self._script.leaf(leaves[:, 0].tolist(), tree))
            else:
                self._add_leaf(terms, leaves, tree(range(size + 1)))
            first_leaf += size + 1
        return terms

    def _branch(self, trees: m.Trees, node: int, leaves: Sequence[float], first_leaf: int) -> Sql:
        """A run of left branches is one CASE, which keeps the nesting shallow."""
        cases = []
        while node >= 0:
            right = self._branch(trees, trees.right[node], leaves, first_leaf)
            above = self._above(trees.feature[node], trees.threshold[node])
            cases.append(above.within("WHEN {} THEN {}", right))
            node = trees.left[node]
        leaf = self._script.fill("{}", leaves[~node - first_leaf])
        return (
            self._script.join("CASE {} END", " ", [*cases, leaf.within("ELSE {}")])
            if cases
            else leaf
        )

    def _symmetric_trees(self, trees: m.SymmetricTrees) -> Terms:
        terms: Terms = [[] for _ in range(self._width)]
        for asked, limits, leaves in zip(trees.feature, trees.threshold, trees.values, strict=True):
            bits = [
                self._above(*question).within(f"CASE WHEN {{}} THEN {1 << level} ELSE 0 END")
                for level, question in enumerate(zip(asked, limits, strict=True))
            ]
            self._add_leaf(terms, leaves, self._script.total(bits))
        return terms

    def _add_leaf(self, terms: Terms, leaves: m.Floats, leaf: Sql) -> None:
        leaf = leaf.named() if self._width > 1 else leaf
        for own, column in zip(terms, leaves.T, strict=True):
            own.append(self._script.element(column, leaf))

    def _network(self, network: m.Network) -> Terms:
        dense, (first, *later) = network.inputs, network.layers

        def from_inputs(weights: m.Floats) -> Terms:
            if dense.projection is None:
                return self._entries_times(dense, weights)
            return self._times(self._vector(dense), weights)

        terms = self._plus(from_inputs(first.weights), first.bias)
        for layer in later:
            hidden = [self._script.total(own).clip(0, math.inf).named() for own in terms]
            terms = self._plus(self._times(hidden, layer.weights), layer.bias)
        if network.skip is None:
            return terms
        return [own + more for own, more in zip(terms, from_inputs(network.skip), strict=True)]

    def _kernel(self, kernel: m.Kernel) -> Terms:
        vector, similarities = self._vector(kernel.inputs), []
        norm = self._script.total([entry * entry for entry in vector]).named()
        norms = np.square(kernel.centres).sum(axis=1)
        for terms in self._plus(self._times(vector, -2 * kernel.centres.T), norms):
            x = self._script.total([*terms, norm]).clip(0, math.inf) * kernel.gamma
            x = (x + LAPLACE_FLOOR).within("sqrt({})") if kernel.shape == "laplace" else x
            similarities.append((x * -1).exp().named())
        return self._times(similarities, kernel.coefficients)

    def _vector(self, dense: m.Dense) -> list[Sql]:
        if dense.projection is not None:
            sums = self._entries_times(dense, dense.projection)
            return [self._script.total(terms).named() for terms in sums]
        embedded = (self._embedded(each.feature, each.table) for each in dense.embeddings)
        return [*self._scaled(dense), *(entry.named() for own in embedded for entry in own)]

    def _entries_times(self, dense: m.Dense, weights: m.Floats) -> Terms:
        """The vector before its projection, times a matrix."""
        position = len(dense.feature)
        terms = self._times(self._scaled(dense), weights[:position])
        for embedding in dense.embeddings:
            own = weights[position : position + embedding.table.shape[1]]
            position += len(own)
            if is_folded(embedding):
                more = [[each] for each in self._embedded(embedding.feature, embedding.table @ own)]
            else:
                entries = self._embedded(embedding.feature, embedding.table)
                more = self._times([entry.named() for entry in entries], own)
            terms = [before + after for before, after in zip(terms, more, strict=True)]
        return terms

    def _embedded(self, feature: int, table: m.Floats) -> list[Sql]:
        return [self._script.element(column, self._feature(feature)) for column in table.T]

    def _scaled(self, dense: m.Dense) -> list[Sql]:
        entries = []
        for at, number in enumerate(dense.feature):
            x = self._feature(number)
            z = ((x - dense.center[at]) * dense.scale[at]).clip(dense.low[at], dense.high[at])
            if dense.softness[at]:
                z = z.named()
                z /= (z * z * dense.softness[at] + 1).within("sqrt({})")
            entry = x.within("CASE WHEN {} IS NULL THEN {} ELSE {} END", dense.missing[at], z)
            entries.append(entry.named())
        return entries

    def _times(self, vector: Sequence[Sql], weights: m.Floats) -> Terms:
        return [
            [entry * weight for entry, weight in zip(vector, column, strict=True) if weight]
            for column in weights.T.tolist()
        ]

    def _plus(self, terms: Terms, bias: m.Floats) -> Terms:
        return [[*own, self._script.fill("{}", b)] for own, b in zip(terms, bias, strict=True)]
