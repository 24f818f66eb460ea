"""HyperGD: an asynchronous search that narrows each hyperparameter's range by slopes.

Every trial moves one hyperparameter away from the best trial so far. Since that trial keeps
changing, a result is recorded as an effect, the change that the move made, and effects are taken
to add up across hyperparameters.
"""

import math
from collections import deque
from dataclasses import dataclass
from itertools import count
from typing import Protocol

from dbautoml.records import Setting
from dbautoml.training.search.space import Choice, Params, Range, Space, Suggestion

# The first three span the range; the rest keep spare workers busy while those run.
_PAIR_POSITIONS = (1 / 2, 1 / 6, 5 / 6, 1 / 3, 2 / 3)
_PAIRS_TO_WAIT_FOR = 3
# A narrower range, or gap, would measure noise rather than slope.
_NARROWEST_RANGE = 0.2
_SMALLEST_GAP = 0.08
_DESCENT_STEPS = 5
_DESCENT_RATE = 0.1


class _Axis(Protocol):
    effects: dict[Setting, float]

    def next_value(self) -> tuple[Setting] | None: ...

    def advance(self) -> None: ...


class _ChoiceAxis:
    """Tries each choice in turn."""

    def __init__(self, choice: Choice, start: Setting) -> None:
        self.effects: dict[Setting, float] = {start: 0.0}
        self._untried = deque(value for value in choice.values if value != start)

    def next_value(self) -> tuple[Setting] | None:
        return (self._untried.popleft(),) if self._untried else None

    def advance(self) -> None:
        """The choices do not depend on each other's results."""


@dataclass(frozen=True)
class _Line:
    """Through a pair of near points."""

    position: float
    effect: float  # at the pair's better point, which `position` is
    slope: float

    def meets(self, other: "_Line") -> float | None:
        """Where two lines that fall towards each other cross."""
        left, right = sorted((self, other), key=lambda line: line.position)
        if not left.slope < 0 < right.slope:
            return None
        rise = right.effect - left.effect + left.slope * left.position
        crossing = (rise - right.slope * right.position) / (left.slope - right.slope)
        return min(max(crossing, left.position), right.position)


class _RangeAxis:
    """Narrows its range while it can, then descends."""

    def __init__(self, dimension: Range, start: float, noise: float) -> None:
        self.effects: dict[Setting, float] = {start: 0.0}
        self._dimension = dimension
        self._noise = noise
        self._launched = {start}
        self._low, self._width = 0.0, 1.0
        self._descent_left: int | None = None
        self._pairs: list[tuple[float, float]] = []
        self._place_pairs()

    def next_value(self) -> tuple[Setting] | None:
        fresh = [value for pair in self._pairs for value in pair if value not in self._launched]
        if not fresh:
            return None
        self._launched.add(fresh[0])
        return (fresh[0],)

    def advance(self) -> None:
        while self._pairs:
            back = [pair for pair in self._pairs if all(value in self.effects for value in pair)]
            if len(back) < min(_PAIRS_TO_WAIT_FOR, len(self._pairs)):
                return
            lines = sorted(map(self._line, back), key=lambda line: line.effect)
            if self._descent_left is None:
                self._narrow(lines)
            else:
                self._descend(lines[0])

    def _narrow(self, lines: list[_Line]) -> None:
        best = lines[0]
        centre = best.meets(lines[1])
        centre = best.position if centre is None else centre
        if lines[-1].effect - best.effect <= self._noise:
            self._pairs = []  # flat within the noise: this hyperparameter has no more to give
        elif self._width / 2 < _NARROWEST_RANGE:
            self._descent_left = _DESCENT_STEPS
            self._pairs = [self._pair_at(centre)]
        else:
            self._width /= 2
            self._low = min(max(centre - self._width / 2, 0.0), 1 - self._width)
            self._place_pairs()

    def _descend(self, line: _Line) -> None:
        # Effects are scaled to their whole spread, so that one rate suits every loss.
        known = [effect for effect in self.effects.values() if math.isfinite(effect)]
        step = _DESCENT_RATE * line.slope / (max(known) - min(known))
        centre = sum(map(self._dimension.position, self._pairs[0])) / 2
        self._descent_left = (self._descent_left or 0) - 1
        moved = centre - min(max(step, -_SMALLEST_GAP), _SMALLEST_GAP)
        self._pairs = [self._pair_at(moved)] if self._descent_left else []

    def _place_pairs(self) -> None:
        self._pairs = [self._pair_at(self._low + self._width * at) for at in _PAIR_POSITIONS]

    def _pair_at(self, centre: float) -> tuple[float, float]:
        gap = max(self._width / 6, _SMALLEST_GAP)
        return self._dimension.value(centre - gap / 2), self._dimension.value(centre + gap / 2)

    def _line(self, pair: tuple[float, float]) -> _Line:
        (left, right), better = pair, min(pair, key=self.effects.__getitem__)
        run = self._dimension.position(right) - self._dimension.position(left)
        rise = self.effects[right] - self.effects[left]
        slope = rise / run if run and math.isfinite(rise) else 0.0
        return _Line(self._dimension.position(better), self.effects[better], slope)


@dataclass(frozen=True)
class _Move:
    name: str
    # The loss that the launch's best trial would have had without this hyperparameter's effect.
    reference: float


class HyperGD:
    """`noise` is the difference in loss below which two trials count as equal."""

    def __init__(self, space: Space, start: Params, loss: float, noise: float) -> None:
        self.best, self.best_loss = dict(start), loss
        self._space, self._noise = space, noise
        self._moves: dict[int, _Move | None] = {}
        self._numbers = count()
        # Gains that came back after the best trial had moved on, and have yet to join it.
        self._late_gains: dict[str, Setting] = {}
        self._begin_pass()

    def ask(self) -> Suggestion | None:
        gains = {name: new for name, new in self._late_gains.items() if new != self.best[name]}
        self._late_gains = {}
        if gains:
            return self._suggest(gains, None)
        for _ in self._axes:
            name = self._turns[0]
            self._turns.rotate(-1)
            axis = self._axes[name]
            if value := axis.next_value():
                reference = self.best_loss - axis.effects[self.best[name]]
                return self._suggest({name: value[0]}, _Move(name, reference))
        # Hyperparameters do interact, so after a gain the ranges are worth another pass.
        if not self._moves and self.best_loss < self._loss_before_pass - 3 * self._noise:
            self._begin_pass()
            return self.ask()
        return None

    def tell(self, suggestion: Suggestion, loss: float) -> None:
        if move := self._moves.pop(suggestion.number):
            axis, value = self._axes[move.name], suggestion.params[move.name]
            axis.effects[value] = loss - move.reference
            axis.advance()
        displaced = self.best
        if loss < self.best_loss:
            self.best, self.best_loss = dict(suggestion.params), loss
        if move:
            self._keep_gains(displaced, suggestion.params)

    def _keep_gains(self, *trials: Params) -> None:
        for name, axis in self._axes.items():
            for value in (trial[name] for trial in trials):
                if axis.effects[value] < axis.effects[self.best[name]] - self._noise:
                    self._late_gains[name] = value

    def _begin_pass(self) -> None:
        self._loss_before_pass = self.best_loss
        self._axes: dict[str, _Axis] = {
            name: _ChoiceAxis(dimension, self.best[name])
            if isinstance(dimension, Choice)
            else _RangeAxis(dimension, self.best[name], self._noise)
            for name, dimension in self._space.items()
        }
        self._turns = deque(self._axes)

    def _suggest(self, changes: Params, move: _Move | None) -> Suggestion:
        suggestion = Suggestion(next(self._numbers), {**self.best, **changes})
        self._moves[suggestion.number] = move
        return suggestion
