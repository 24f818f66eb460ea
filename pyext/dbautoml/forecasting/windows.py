"""The inputs of the models that all series share: recent values, freed of level and scale."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dbautoml.forecasting.history import History, Integers, Outlook, row_means
from dbautoml.forecasting.seasonality import Pattern, adjust
from dbautoml.scoring.model import Floats

Matrix = NDArray[np.float32]

_FEWEST_LAGS, _MOST_LAGS = 24, 700
# Beyond this many scales from its base, a value tells a model nothing more.
_FARTHEST = 30


def lag_count(outlook: Outlook) -> int:
    season, longest = outlook.season, max(outlook.seasons, default=1)
    wanted = max(_FEWEST_LAGS, 3 * outlook.horizon, 5 * season, 2 * longest + season)
    return max(2, min(-(-wanted // season), _MOST_LAGS // season)) * season


@dataclass(frozen=True)
class Windows:
    """Models predict `(value - base) / scale`, where the base repeats the last season."""

    lags: Floats  # (rows, lags), where the first season repeats backwards over what a row lacks
    scale: Floats
    known: Floats  # the share of the lags that the row has
    origin: Integers
    outlook: Outlook

    @classmethod
    def of(cls, history: History, outlook: Outlook) -> Self:
        width, season = lag_count(outlook), outlook.season
        seen = history.window(width)
        size = row_means(np.abs(seen))
        scale = row_means(np.abs(seen[:, season:] - seen[:, :-season]))
        steps = row_means(np.abs(np.diff(seen, axis=1)))
        scale = np.where(history.lengths > season + 2, scale, steps)
        scale = np.maximum(scale, np.maximum(0.01 * steps, 1e-9 * size)) + 1e-100
        cells = history.stop[:, None] + np.arange(-width, 0)
        start, period = history.start[:, None], np.minimum(season, history.lengths)[:, None]
        lags = history.values[np.where(cells < start, start + (cells - start) % period, cells)]
        known = np.minimum(history.lengths / width, 1)
        return cls(lags, scale, known, history.origin, outlook)

    @cached_property
    def base(self) -> Floats:
        season = self.outlook.season
        return self.lags[:, np.arange(self.outlook.horizon) % season - season]

    def scaled(self, values: Floats) -> Floats:
        return (values - self.base) / self.scale[:, None]

    def unscaled(self, outputs: Floats | Matrix) -> Floats:
        return self.base + outputs.reshape(self.base.shape) * self.scale[:, None]

    @cached_property
    def _relative(self) -> Floats:
        """The lags, in scales from the last season's mean."""
        level = self.lags[:, -self.outlook.season :].mean(axis=1, keepdims=True)
        return np.asarray((self.lags - level) / self.scale[:, None])

    @cached_property
    def _changes(self) -> Floats:
        season = self.outlook.season
        return self._relative[:, season:] - self._relative[:, :-season]

    @cached_property
    def _traits(self) -> Floats:
        """What scaling has hidden."""
        last = self.lags[:, -max(self.outlook.season, 4) :]
        level = last.mean(axis=1) / self.scale
        roughness = np.abs(np.diff(self._relative, axis=1)).mean(axis=1) / self.known
        zeros = (self.lags == 0).mean(axis=1)
        return np.stack([np.arcsinh(level) / 2 - 1, np.log(roughness + 0.05), self.known, zeros], 1)

    def vectors(self) -> Matrix:
        """A row for each window, for models with an output for each step."""
        last_season = self._relative[:, -self.outlook.season :]
        swing = np.maximum(np.abs(last_season).mean(axis=1, keepdims=True) / 2, 1)
        return self._with_context(self._changes, last_season / swing)

    def _with_context(self, *parts: Floats) -> Matrix:
        angles = 2 * np.pi * self.outlook.phases(self.origin)
        joined = np.hstack([*parts, self._traits, np.sin(angles), np.cos(angles)])
        return np.asarray(joined.clip(-_FARTHEST, _FARTHEST), np.float32)

    def step_columns(self, rows: Integers, steps: Integers) -> Matrix:
        """(features, pairs), for pairs of a window and a step from 0: a model has one output."""
        columns = [
            steps,
            *self._at_the_same_phase(rows, steps),
            *self.outlook.phases(self.origin[rows] + steps).T,
        ]
        shared = np.column_stack([*self._recent_changes(), self._traits])
        return np.vstack([*columns, *shared[rows].T], dtype=np.float32)

    def _recent_changes(self) -> Iterator[Floats]:
        changes, season = self._changes, self.outlook.season
        yield from changes[:, -3:].T
        for count in sorted({3, 6, season, 2 * season, 12, changes.shape[1]} - {1, 2}):
            yield changes[:, -count:].mean(axis=1)
        yield np.abs(changes[:, -max(season, 6) :]).mean(axis=1)

    def _at_the_same_phase(self, rows: Integers, steps: Integers) -> Iterator[Floats]:
        """Earlier values and typical ones for the step's place in each season, less its base."""
        relative, season = self._relative, self.outlook.season
        cycles = relative.reshape(len(relative), -1, season)
        phase = steps % season
        base = cycles[rows, -1, phase]
        for back in range(2, min(cycles.shape[1], 4) + 1):
            yield cycles[rows, -back, phase] - base
        for count in (3, 6, 12):
            yield relative[:, -count:].mean(axis=1)[rows] - base
        if season > 1:
            yield from (base, relative[rows, -1] - base)
            shapes = cycles - cycles.mean(axis=2, keepdims=True)
            for count in (3, cycles.shape[1]):
                typical = shapes[:, -count:].mean(axis=1)
                yield typical[rows, phase] - base
                level = (relative[:, -2:] - typical[:, -2:]).mean(axis=1)
                yield level[rows] + typical[rows, phase] - base
        for longer in self.outlook.seasons[1:]:
            for back in range(longer, relative.shape[1] - season + 1, longer)[:2]:
                then = relative[rows, steps % longer - back]
                yield then - base
                yield then - relative[rows, phase - season - back]


class AdjustedWindows(Windows):
    """For noisy series: the base is a steady level times the typical season, not the last one."""

    @cached_property
    def _adjusted(self) -> tuple[Floats, Pattern]:
        width = self.lags.shape[1]
        seen = np.arange(width) >= np.round((1 - self.known[:, None]) * width)
        pattern = adjust(np.where(seen, self.lags, np.nan), self.outlook.season)[1]
        return pattern.removed_from(self.lags), pattern

    @cached_property
    def _level(self) -> Floats:
        return np.asarray(self._adjusted[0][:, -3:].mean(axis=1, keepdims=True))

    @cached_property
    def base(self) -> Floats:
        flat = np.repeat(self._level, self.outlook.horizon, axis=1)
        return self._adjusted[1].added_to(flat, self.lags.shape[1])

    def vectors(self) -> Matrix:
        (adjusted, pattern), scale = self._adjusted, self.scale[:, None]
        season = np.arcsinh((self.base[:, : self.outlook.season] - self._level) / scale)
        levels = (adjusted - self._level) / scale / 2
        return self._with_context(levels, season, pattern.strength[:, None])
