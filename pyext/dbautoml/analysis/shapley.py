"""Shapley values of the served output, in the user's own columns.

A coalition's worth is the model's mean output when its columns come from the explained row and
the others from a background row. With few columns, every coalition is scored. With more, each
background row is turned into the explained one a column at a time, along orders of its own and
their reverses. Such a pair is exact up to interactions of two columns; what is left differs
between background rows, and so averages out. The steps of a walk always add up.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import comb

import numpy as np
from numpy.typing import NDArray

from dbautoml.analysis.background import Background
from dbautoml.analysis.frame import Frame
from dbautoml.scoring.model import Floats
from dbautoml.scoring.scorer import Scorer

EXACT_COLUMNS = 6
# The error to aim for, relative to the contributions, within these scorings for each row.
_ERROR = 0.03
_FEWEST_SCORINGS, _MOST_SCORINGS = 1_500, 12_000
_TRIAL_ROWS = 8
_CELLS_AT_ONCE = 2**19

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Poll = Callable[[], None]


@dataclass(frozen=True, eq=False)
class Explanations:
    rows: Frame
    outputs: Indices  # (rows,) which of the model's outputs is explained
    base: Floats  # (rows,)
    predictions: Floats  # (rows,)
    contributions: Floats  # (rows, columns)


@dataclass(frozen=True, eq=False)
class Explainer:
    """It holds no scorer, so that it can be cached for as long as its scorer lives."""

    background: Background
    orders: "_Orders | None"  # None to score every coalition

    @classmethod
    def quick(cls, background: Background) -> "Explainer":
        return cls._with_rounds(background, _rounds(background, _FEWEST_SCORINGS))

    @classmethod
    def calibrated(cls, scorer: Scorer, background: Background, poll: Poll) -> "Explainer":
        """Takes more walks for a model on which two sets of them disagree."""
        rounds, most = _rounds(background, _FEWEST_SCORINGS), _rounds(background, _MOST_SCORINGS)
        pair = [cls._with_rounds(background, rounds, seed) for seed in (1, 2)]
        if pair[0].orders and rounds < most:
            trial = background.examples.take(slice(_TRIAL_ROWS))
            first, second = (each.explain(scorer, trial, None, poll).contributions for each in pair)
            variance = ((first - second) ** 2).sum() / ((first**2 + second**2).sum() or 1)
            rounds = min(max(rounds, round(rounds * variance / _ERROR**2)), most)
        return cls._with_rounds(background, rounds)

    @classmethod
    def _with_rounds(cls, background: Background, rounds: int, seed: int = 0) -> "Explainer":
        players, rows = len(background.read), len(background.rows)
        is_exact = players <= EXACT_COLUMNS or 2**players <= 3 * players * rounds
        return cls(background, None if is_exact else _orders(players, rows, rounds, seed))

    @property
    def scorings_per_row(self) -> int:
        """At most; a column that equals a background row's costs nothing."""
        if self.orders is None:
            return len(self.background.rows) << len(self.background.read)
        return self.orders.order.size

    def explain(self, scorer: Scorer, rows: Frame, output: int | None, poll: Poll) -> Explanations:
        """Explains one output: by default the number, the positive class or the likeliest one."""
        background, predictions = self.background, rows.score(scorer, poll)
        if output is None and scorer.manifest.task == "multiclass":
            outputs = np.asarray(predictions.classes, np.intp)
        elif output is None and scorer.manifest.task == "multilabel":
            outputs = predictions.values.argmax(axis=1)
        else:
            last = predictions.values.shape[1] - 1
            outputs = np.full(len(rows), last if output is None else output)
        ends = predictions.values[np.arange(len(rows)), outputs]
        both, size = background.rows.followed_by(rows), len(background.rows)
        starts, rows = both.with_cells(both.cells[:, :size].copy()), both.take(slice(size, None))
        contributions, read = np.zeros((len(rows), len(rows.columns))), background.read
        for at, (end, chosen) in enumerate(zip(rows.cells.T, outputs, strict=True)):
            start_values = background.outputs[:, chosen]
            game = _Game(scorer, starts, start_values, end, ends[at], chosen, read, poll)
            contributions[at, read] = _walk(game, self.orders) if self.orders else _enumerate(game)
        base = np.array([column.mean() for column in background.outputs.T])[outputs]
        return Explanations(rows, outputs, base, ends, contributions)


def _rounds(background: Background, scorings: int) -> int:
    """How many pairs of walks from each background row so many scorings pay for."""
    return max(1, scorings // (2 * len(background.read) * len(background.rows) or 1))


@dataclass(frozen=True, eq=False)
class _Game:
    scorer: Scorer
    starts: Frame
    start_values: Floats
    end: Floats
    end_value: float
    output: int
    players: Indices
    poll: Poll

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
    members = coalitions & bits[:, None] > 0
    distinct, copies = _distinct_mixes(game, members)
    coalition, start = np.divmod(distinct, len(game.starts))
    worth = game.worth(start, lambda part: members[:, coalition[part]])
    mean = worth[copies].reshape(len(coalitions), -1).mean(axis=1)
    sizes = np.bitwise_count(coalitions)
    chances = np.array([1 / (players * comb(players - 1, size)) for size in range(players)])
    without = [coalitions[coalitions & bit == 0] for bit in bits]
    return np.array(
        [
            ((mean[others | bit] - mean[others]) * chances[sizes[others]]).sum()
            for bit, others in zip(bits, without, strict=True)
        ]
    )


def _distinct_mixes(game: _Game, members: Mask) -> tuple[Indices, Indices]:
    """Among (coalitions, background rows): the first of each different row, and which each is."""
    cells = game.starts.cells[game.players].view(np.int64)
    digits = (1 + (cells[:, :, None] == cells[:, None, :]).argmax(axis=2)) * game.differences()
    places = (len(game.starts) + 1) ** np.arange(len(game.players))
    keys = (~members.T * places) @ digits
    return np.unique(keys.ravel(), return_index=True, return_inverse=True)[1:]


@dataclass(frozen=True, eq=False)
class _Orders:
    start: Indices  # (walks,) the background row
    order: Indices  # (walks, players) who joins at each step
    step: NDArray[np.int32]  # (players, walks) when each joins


def _orders(players: int, rows: int, rounds: int, seed: int) -> _Orders:
    """Rows of random Latin squares, in which each player takes each step once."""
    # The legacy generator, whose stream NumPy promises never to change.
    generator, pairs = np.random.RandomState(seed), rows * rounds
    squares = []
    for first in range(0, pairs, players):
        shifts = np.arange(min(players, pairs - first))[:, None] + generator.permutation(players)
        squares.append(generator.permutation(players)[shifts % players])
    order = np.concatenate([*squares, *(square[:, ::-1] for square in squares)])
    step = np.ascontiguousarray(order.argsort(axis=1).T, np.int32)
    return _Orders(np.tile(np.arange(pairs) // rounds, 2), order, step)


def _walk(game: _Game, orders: _Orders) -> Floats:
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
