"""What a method sees: series cut at their forecast origins, and nothing later."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dbautoml.scoring.model import Floats

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

_CELLS_PER_BLOCK = 2**19


@dataclass(frozen=True)
class Outlook:
    """How far to look ahead, and what repeats."""

    horizon: int
    seasons: tuple[int, ...]  # ascending; empty where nothing repeats
    # For each period, how far it is through the day, the week, the year and so on, from 0 to 1.
    phases: Callable[[Integers], Floats]

    @property
    def season(self) -> int:
        return self.seasons[0] if self.seasons else 1


@dataclass(frozen=True, eq=False)
class History:
    """Each row is `values[start:stop]`, with no gaps. Rows may be one series at many origins."""

    values: Floats
    start: Integers
    stop: Integers
    series: Integers
    origin: Integers  # the first period to forecast

    def __len__(self) -> int:
        return len(self.start)

    @property
    def lengths(self) -> Integers:
        return self.stop - self.start

    def take(self, rows: Integers | Mask | slice) -> Self:
        return replace(
            self,
            start=self.start[rows],
            stop=self.stop[rows],
            series=self.series[rows],
            origin=self.origin[rows],
        )

    def earlier(self, periods: Integers | int) -> Self:
        """The rows as they stood so many periods before. Each must keep a value."""
        return replace(self, stop=self.stop - periods, origin=self.origin - periods)

    def recent(self, periods: int) -> Self:
        return replace(self, start=np.maximum(self.start, self.stop - periods))

    def window(self, width: int) -> Floats:
        """The last values as (rows, width), with NaN before a row's start."""
        cells = self.stop[:, None] + np.arange(-width, 0)
        return np.where(cells >= self.start[:, None], self.values.take(cells, mode="clip"), np.nan)

    def blocks(self, most_rows: int = 2**14) -> Iterator[tuple[Integers, Floats]]:
        """Row numbers and their whole windows, longest first, in parts of bounded size."""
        lengths = self.lengths
        order = np.argsort(-lengths, kind="stable")
        while len(order):
            width = int(lengths[order[0]])
            rows, order = np.split(order, [min(most_rows, _CELLS_PER_BLOCK // width + 1)])
            yield rows, self.take(rows).window(width)


def started_rows(block: Floats) -> list[int]:
    """For each column of a block, how many of its first rows have begun."""
    counts: list[int] = (~np.isnan(block)).sum(axis=0).tolist()
    return counts


def lengths_of(block: Floats) -> Integers:
    return np.asarray((~np.isnan(block)).sum(axis=1))


def row_means(block: Floats, default: float = 0.0) -> Floats:
    """Of the values that are there, along the last axis."""
    present = ~np.isnan(block)
    counts = present.sum(axis=-1)
    totals = np.where(present, block, 0).sum(axis=-1)
    return np.where(counts > 0, totals / np.maximum(counts, 1), default)


def first_values(block: Floats, count: int) -> Floats:
    """Each row's first values as (rows, count), with NaN after the end of a shorter one."""
    columns = (block.shape[1] - lengths_of(block))[:, None] + np.arange(count)
    inside = columns < block.shape[1]
    return np.where(inside, np.take_along_axis(block, columns * inside, axis=1), np.nan)


def fit_lines(block: Floats) -> tuple[Floats, Floats]:
    """Each row's least-squares line, as its value at column 0 and its slope."""
    columns = np.where(np.isnan(block), np.nan, np.arange(block.shape[1]))
    middle, mean = row_means(columns), row_means(block)
    offsets = columns - middle[:, None]
    slope = row_means(offsets * (block - mean[:, None])) / np.maximum(row_means(offsets**2), 1e-9)
    return mean - slope * middle, slope
