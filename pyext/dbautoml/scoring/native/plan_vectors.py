"""Lays out a body's input vector, and products of vectors with weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dbautoml.scoring import model as m
from dbautoml.scoring.native.kernels import dense as kernels
from dbautoml.scoring.native.kernels import sparse, trees
from dbautoml.scoring.native.kernels.sparse import WIDE_PANEL
from dbautoml.scoring.native.kernels.tiles import SLOT, TILE
from dbautoml.scoring.native.plan_trees import search_index
from dbautoml.scoring.native.primitives import Doubles, Int32s
from dbautoml.scoring.native.program import Matrix, Program, aligned_zeros, padded
from dbautoml.scoring.strategy import KNOT_ULPS, curved_entries, is_folded

Positions = np.ndarray[tuple[int, ...], np.dtype[np.intp]]


@dataclass(frozen=True)
class Basis:
    """Some entries of a vector, as weighted rows of a table."""

    positions: Positions
    table: m.Floats


@dataclass(frozen=True)
class Vector:
    """A vector for each row: the entries at `positions` written out, and the rest as terms."""

    written: Matrix
    positions: Positions
    terms: Matrix | None = None
    bases: tuple[Basis, ...] = ()

    @classmethod
    def of(cls, matrix: Matrix) -> "Vector":
        return cls(matrix, np.arange(matrix.size))


class VectorPlanner:
    def __init__(self, program: Program, features: Doubles) -> None:
        self._program = program
        self._features = features

    def inputs(self, dense: m.Dense) -> Vector:
        """In the form that is quickest to multiply."""
        if dense.projection is None:
            return self._entries(dense, fold=True)
        return Vector.of(self.whole_inputs(dense))

    def whole_inputs(self, dense: m.Dense) -> Matrix:
        """Written out, with room for one more entry."""
        vector = self._entries(dense, fold=dense.projection is not None)
        if dense.projection is None:
            return vector.written
        size = dense.projection.shape[1]
        projected = replace(self._program.matrix(size + 1), size=size)
        self.product(vector, m.Layer(dense.projection, np.zeros(size)), projected)
        return projected

    def positives(self, x: Matrix) -> Vector:
        terms = self._program.matrix(2 * x.size + 2)
        self._program.add(
            sparse.positive_terms, x.start, x.stride, x.size, terms.start, terms.stride
        )
        return Vector(
            replace(x, size=0), np.arange(0), terms, (Basis(np.arange(x.size), np.eye(x.size)),)
        )

    def product(
        self,
        vector: Vector,
        layer: m.Layer,
        out: Matrix,
        *,
        add: bool = False,
        least: float = -np.inf,
    ) -> None:
        """Sets `out`, or adds to it, and then raises it to `least`."""
        x, terms, target = vector.written, vector.terms, (out.start, out.stride)
        panels = _panels(np.vstack([layer.bias, layer.weights[vector.positions]]), 8)
        result = (out.size, add, -np.inf if terms else least, *target)
        self._program.add(kernels.multiply, x.start, x.stride, x.size, panels, *result)
        if terms:
            table = np.vstack([_times(b.table, layer.weights[b.positions]) for b in vector.bases])
            given = (terms.start, terms.stride, len(table), _panels(table, WIDE_PANEL))
            self._program.add(sparse.add_terms, *given, padded(out.size), least, *target)

    def _entries(self, dense: m.Dense, fold: bool) -> Vector:
        """The vector before its projection."""
        curved = curved_entries(dense) & fold
        written, position = [np.flatnonzero(~curved)], len(dense.feature)
        kept, folded = [], []
        for embedding in dense.embeddings:
            own = position + np.arange(embedding.table.shape[1])
            position += len(own)
            if fold and is_folded(embedding):
                folded.append((embedding.feature, Basis(own, embedding.table)))
            else:
                kept.append(embedding)
                written.append(own)
        vector = Vector(self._write(dense, written[0], kept), np.concatenate(written))
        if not folded and not curved.any():
            return vector
        features = sorted(set(dense.feature[curved].tolist()))
        curves = [np.flatnonzero(curved & (dense.feature == feature)) for feature in features]
        return self._with_terms(vector, dense, curves, folded)

    def _write(self, dense: m.Dense, entries: Positions, embeddings: list[m.Embedding]) -> Matrix:
        add, at = self._program.add, len(entries)
        size = at + sum(each.table.shape[1] for each in embeddings)
        x = replace(self._program.matrix(size + 8), size=size)
        parts = (dense.center, dense.scale, dense.low, dense.high, dense.softness, dense.missing)
        scalings = (len(entries), dense.feature[entries], np.column_stack(parts)[entries])
        add(kernels.scale_features, *scalings, self._features, x.start, x.stride)
        for embedding in embeddings:
            own = embedding.table.shape[1]
            table = np.pad(embedding.table, ((0, 0), (0, padded(own) - own)))
            add(
                kernels.embed,
                self._slot(embedding.feature),
                table,
                padded(own),
                x.start + at,
                x.stride,
            )
            at += own
        return x

    def _with_terms(
        self,
        vector: Vector,
        dense: m.Dense,
        curves: Sequence[Positions],
        folded: list[tuple[int, Basis]],
    ) -> Vector:
        add, count = self._program.add, 2 * len(curves) + len(folded)
        terms, ranks = self._program.matrix(2 * count + 2), self._program.reserve(Int32s, TILE)
        add(sparse.count_terms, count, terms.start, terms.stride)
        term, first, bases = terms.start + 2, 0, []
        for entries in curves:
            values, (knots, table) = self._slot(dense.feature[entries[0]]), _curve(dense, entries)
            add(trees.rank_rows, values, *search_index(knots), ranks)
            add(sparse.curve_terms, values, ranks, len(knots), knots, first, term, terms.stride)
            bases.append(Basis(entries, table))
            term, first = term + 4, first + len(table)
        for feature, basis in folded:
            add(sparse.code_terms, self._slot(feature), first, term, terms.stride)
            term, first = term + 2, first + len(basis.table)
            bases.append(basis)
        return replace(vector, terms=terms, bases=tuple(bases))

    def _slot(self, feature: int) -> Doubles:
        return self._features + feature * SLOT


def _curve(dense: m.Dense, entries: Positions) -> tuple[m.Floats, m.Floats]:
    """The knots where the entries bend, and the entries' values at each knot and then at NaN."""
    center, scale, low, high = (
        a[entries] for a in (dense.center, dense.scale, dense.low, dense.high)
    )
    knots = np.sort(np.concatenate([center + low / scale, center + high / scale]))
    # One ramp ends where the next begins, but for rounding.
    knots = knots[np.append(np.diff(knots) > KNOT_ULPS * np.spacing(np.abs(knots[1:])), True)]
    return knots, np.vstack(
        [np.clip((knots[:, None] - center) * scale, low, high), dense.missing[entries]]
    )


def _times(table: m.Floats, weights: m.Floats) -> m.Floats:
    """`table @ weights`, without waking BLAS's threads inside a database."""
    rows, columns = np.nonzero(table)
    if len(rows) <= len(table) and (np.diff(rows) > 0).all():
        product = np.zeros((len(table), weights.shape[1]))
        product[rows] = table[rows, columns, None] * weights[columns]
        return product
    return np.asarray(np.einsum("ij,jk->ik", table, weights))


def _panels(table: m.Floats, lanes: int) -> m.Floats:
    """The table in strips of `lanes` columns, and then the rest in strips of eight."""
    height, size = len(table), padded(table.shape[1])
    whole = np.zeros((height, size))
    whole[:, : table.shape[1]] = table
    wide = size // lanes * lanes
    cuts = [*range(lanes, wide + 1, lanes), *range(wide + 8, size, 8)]
    strips = [strip.ravel() for strip in np.hsplit(whole, cuts)]
    return np.concatenate(strips, out=aligned_zeros(whole.size))
