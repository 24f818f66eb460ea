"""The folds that every candidate shares, and the stratified order that samples are cut from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dbautoml.scoring.columns import ReadColumn
from dbautoml.scoring.model import Floats
from dbautoml.training.data.target import Rows, Target

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_LATEST_SHARE = 0.2


@dataclass(frozen=True)
class Fold:
    """One division of the rows. A fold with no number holds nothing out: it is a refit."""

    repeat: int
    number: int | None


EVERY_ROW = Fold(0, None)


@dataclass(frozen=True)
class Splits:
    """Deals whole groups into parts. A fold holds out every part that is its number modulo `count`.

    Parts are finer than folds so that target encodings can be cross-fitted inside a fold. One
    extra part, never held out, has the classes that only one group shows.
    """

    target: Target
    groups: Rows
    count: int
    # Only the first fold is used, because time is short or the rows are ordered in time.
    holdout: bool
    seed: int
    times: Floats | None = None
    _parts: dict[int, Rows] = field(default_factory=dict, init=False, repr=False)

    @property
    def part_count(self) -> int:
        return self.count * (2 if self.count < 8 else 1) + 1

    def folds(self, repeat: int = 0) -> tuple[Fold, ...]:
        return tuple(Fold(repeat, number) for number in range(1 if self.holdout else self.count))

    def parts(self, repeat: int) -> Rows:
        if repeat not in self._parts:
            self._parts[repeat] = self._deal(np.random.default_rng([self.seed, repeat]))
        return self._parts[repeat]

    def is_held(self, fold: Fold) -> NDArray[np.bool_]:
        parts = self.parts(fold.repeat)
        held: NDArray[np.bool_] = parts % self.count == fold.number
        return held & (parts < self.part_count - 1)

    def train_rows(self, fold: Fold, most: int | None = None) -> Rows:
        """The fold's training rows, or a stratified sample of them."""
        rows = self.order[~self.is_held(fold)[self.order]]
        if most is None or most >= len(rows):
            return np.sort(rows)
        # The fold may hold out the row that put a rare class at the front.
        first_of_each = np.unique(self.target.strata[rows].astype(np.int16), return_index=True)[1]
        return np.sort(rows[np.union1d(np.arange(most), first_of_each)])

    def valid_rows(self, fold: Fold) -> Rows:
        return np.flatnonzero(self.is_held(fold))

    @cached_property
    def validated(self) -> Rows:
        """The rows that get an out-of-fold prediction, ascending."""
        return np.sort(np.concatenate([self.valid_rows(fold) for fold in self.folds()]))

    @cached_property
    def train_size(self) -> int:
        return len(self.target) - min(len(self.valid_rows(fold)) for fold in self.folds())

    @cached_property
    def order(self) -> Rows:
        """A shuffle in which every prefix has the strata in proportion, and has each of them."""
        strata = self.target.strata
        grouped = _shuffled_within(strata, np.random.default_rng(self.seed))
        sizes = np.bincount(strata)
        rank = np.arange(len(strata)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        return grouped[np.argsort(rank / sizes[strata[grouped]], kind="stable")]

    def _deal(self, generator: np.random.Generator) -> Rows:
        _, first, groups = np.unique(self.groups, return_index=True, return_inverse=True)
        dealt = np.empty(len(first), np.intp)
        order = _shuffled_within(self.target.strata[first], generator)
        if self.times is None:
            dealt[order] = np.arange(len(first)) % (self.part_count - 1)
        else:
            earlier = np.flatnonzero(np.arange(self.part_count - 1) % self.count)
            dealt[order] = earlier[np.arange(len(first)) % len(earlier)]
            dealt[_is_latest(self.times[first])] = 0
        if self.target.classes:
            shown = np.unique(self.target.labels * len(first) + groups)
            labels, owners = np.divmod(shown, len(first))
            dealt[owners[np.bincount(labels)[labels] == 1]] = self.part_count - 1
        return dealt[groups]


def _shuffled_within(strata: Rows, generator: np.random.Generator) -> Rows:
    shuffled = generator.permutation(len(strata))
    return shuffled[np.argsort(strata[shuffled].astype(np.int16), kind="stable")]


def _is_latest(times: Floats) -> NDArray[np.bool_]:
    """About the last fifth, cut between two times. Rows with no time count as old."""
    cut = np.nanquantile(times, 1 - _LATEST_SHARE, method="lower")
    return np.asarray(times > cut if (times > cut).any() else times >= cut)


def as_codes(column: ReadColumn) -> Rows:
    """The same number for the same value."""
    array = column if isinstance(column, pa.Array) else pa.array(column, from_pandas=True)
    return np.asarray(array.dictionary_encode(null_encoding="encode").indices, dtype=np.intp)


def group_copies(columns: Sequence[ReadColumn], rows: int) -> Rows:
    """Gives rows that are copies of each other one group.

    Rows that match by chance are not copies: with three colours as the only column, holding out
    whole colours would hide what there is to learn. Shuffling each column apart from the others
    shows how many matches chance alone makes.
    """
    generator = np.random.default_rng(0)
    shuffle = generator.permutation(rows)
    actual, by_chance = np.zeros(rows, np.uint64), np.zeros(rows, np.uint64)
    for column in columns:
        bits = as_codes(column) if isinstance(column, pa.Array) else np.ascontiguousarray(column)
        actual = _mix(actual, bits.view(np.uint64))
        by_chance = _mix(
            by_chance, bits.view(np.uint64)[np.roll(shuffle, generator.integers(rows))]
        )
    _, groups, sizes = np.unique(actual, return_inverse=True, return_counts=True)
    if len(np.unique(by_chance)) < 0.8 * rows:
        return np.arange(rows)
    # A pattern that a large share of the table has, such as all zeros, is no copy either.
    common = sizes[groups] > max(20, rows // 50)
    return np.where(common, len(sizes) + np.arange(rows), groups)


def _mix(state: NDArray[np.uint64], bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    mixed = (state ^ bits ^ (bits >> np.uint64(32))) * _MIXER
    return mixed ^ (mixed >> np.uint64(29))
