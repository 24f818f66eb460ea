"""Shapley values of the served output, in the user's own columns.

A coalition's worth is the model's mean output when its columns come from the explained row and
the others from a background row. With few columns, every coalition is scored. With more, each
background row is turned into the explained one a column at a time, along orders of its own and
their reverses. Such a pair is exact up to interactions of two columns; what is left differs
between background rows, and so averages out. The steps of a walk always add up.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import comb

import numpy as np
from numpy.typing import NDArray

from dbautoml.analysis.background import Background
from dbautoml.analysis.frame import Frame
from dbautoml.scoring.model import Floats
from dbautoml.scoring.scorer import Scorer

EXACT_COLUMNS = 6
_SCORINGS_PER_ROW = 1_500
_CELLS_AT_ONCE = 2**19

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Explanations:
    rows: Frame
    outputs: Indices  # (rows,) which of the model's outputs is explained
    base: Floats  # (rows,)
    predictions: Floats  # (rows,)
    contributions: Floats  # (rows, columns)


def explain(
    scorer: Scorer,
    background: Background,
    rows: Frame,
    output: int | None = None,
    poll: Callable[[], None] = lambda: None,
) -> Explanations:
    """Explains one output: by default the number, the positive class or each predicted class."""
    predictions = rows.score(scorer)
    if output is None and scorer.manifest.task == "multiclass":
        outputs = np.asarray(predictions.classes, np.intp)
    else:
        outputs = np.full(len(rows), predictions.values.shape[1] - 1 if output is None else output)
    ends = predictions.values[np.arange(len(rows)), outputs]
    both, size = background.rows.followed_by(rows), len(background.rows)
    starts, read = both.with_cells(both.cells[:, :size].copy()), background.read
    solve = _enumerate if len(read) <= EXACT_COLUMNS else _walk
    contributions = np.zeros((len(rows), len(rows.columns)))
    for at, (cells, chosen) in enumerate(zip(both.cells.T[size:], outputs, strict=True)):
        game = _Game(
            scorer, starts, background.outputs[:, chosen], cells, ends[at], chosen, read, poll
        )
        contributions[at, read] = solve(game)
    base = np.array([column.mean() for column in background.outputs.T])[outputs]
    return Explanations(both.take(slice(size, None)), outputs, base, ends, contributions)


def scorings_per_row(background: Background) -> int:
    """At most; a column that equals a background row's costs nothing."""
    players, rows = len(background.read), len(background.rows)
    if players <= EXACT_COLUMNS:
        return int(rows * 2**players)
    return _orders(players, rows).order.size


@dataclass(frozen=True, eq=False)
class _Game:
    scorer: Scorer
    starts: Frame
    start_values: Floats
    end: Floats
    end_value: float
    output: int
    players: Indices
    poll: Callable[[], None]

    def differences(self) -> Mask:
        """(players, background rows): where taking the explained row's value changes anything."""
        own, theirs = self.end[self.players, None], self.starts.cells[self.players]
        return np.asarray((own != theirs) & ~(np.isnan(own) & np.isnan(theirs)))

    def worth(self, starts: Indices, members: Callable[[slice], Mask]) -> Floats:
        """Scores background rows, with the explained row's values for some (players, rows)."""
        values, step = np.empty(len(starts)), max(256, _CELLS_AT_ONCE // (len(self.end) + 1))
        for first in range(0, len(starts), step):
            self.poll()
            part = slice(first, first + step)
            cells = self.starts.cells.take(starts[part], axis=1)
            taken = np.zeros(cells.shape, np.bool_)
            taken[self.players] = members(part)
            mixed = self.starts.with_cells(np.where(taken, self.end[:, None], cells))
            values[part] = mixed.score(self.scorer).values[:, self.output]
        return values


def _enumerate(game: _Game) -> Floats:
    players = len(game.players)
    bits, coalitions = 1 << np.arange(players), np.arange(1 << players)
    differing = bits @ game.differences()
    effective = coalitions & differing[:, None]
    start, coalition = np.nonzero(effective == coalitions)
    worth = np.empty(effective.shape)
    worth[start, coalition] = game.worth(start, lambda part: coalition[part] & bits[:, None] > 0)
    mean = np.take_along_axis(worth, effective, axis=1).mean(axis=0)
    sizes = np.bitwise_count(coalitions)
    chances = np.array([1 / (players * comb(players - 1, size)) for size in range(players)])
    without = [coalitions[coalitions & bit == 0] for bit in bits]
    return np.array(
        [
            ((mean[others | bit] - mean[others]) * chances[sizes[others]]).sum()
            for bit, others in zip(bits, without, strict=True)
        ]
    )


@dataclass(frozen=True, eq=False)
class _Orders:
    start: Indices  # (walks,) the background row
    order: Indices  # (walks, players) who joins at each step
    step: NDArray[np.int32]  # (players, walks) when each joins


@lru_cache(maxsize=32)
def _orders(players: int, rows: int) -> _Orders:
    pairs = rows * max(1, _SCORINGS_PER_ROW // (2 * players * rows))
    # The legacy generator, whose stream NumPy promises never to change.
    forwards = np.random.RandomState(0).random_sample((pairs, players)).argsort(axis=1)
    order = np.concatenate([forwards, forwards[:, ::-1]])
    step = np.ascontiguousarray(order.argsort(axis=1).T, np.int32)
    return _Orders(np.arange(2 * pairs) % rows, order, step)


def _walk(game: _Game) -> Floats:
    orders = _orders(len(game.players), len(game.starts))
    walk, step = np.nonzero(game.differences()[orders.order, orders.start[:, None]])
    is_first, is_inner = np.diff(walk, prepend=-1) > 0, np.diff(walk, append=-1) == 0
    inner_walk, inner_step = walk[is_inner], step[is_inner].astype(np.int32)
    after = np.full(len(walk), game.end_value)
    after[is_inner] = game.worth(
        orders.start[inner_walk],
        lambda part: orders.step.take(inner_walk[part], axis=1) <= inner_step[part],
    )
    before = np.where(is_first, game.start_values[orders.start[walk]], np.roll(after, 1))
    sums = np.bincount(orders.order[walk, step], after - before, len(game.players))
    return np.asarray(sums / len(orders.start))
