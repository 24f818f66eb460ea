"""The parts of charts. Positions are percentages, so a chart stretches and its text does not."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import ArrayLike

from dbautoml.analysis.report.formats import tick
from dbautoml.scoring.model import Floats

_TICKS = 5
_DAY = 86_400
_FURTHEST = 1e300  # Beyond it, an axis's length would overflow.
_DATE_PATTERNS = ((4000, "%Y"), (200, "%b %Y"), (3, "%d %b"), (0.01, "%d %b %H:%M"), (0, "%X"))


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]

    @classmethod
    def around(cls, title: str, values: ArrayLike, *, shares: bool = False) -> "Axis":
        """From a round number to a round number."""
        low, high = np.clip([np.min(values), np.max(values)], -_FURTHEST, _FURTHEST).tolist()
        if high - low <= 1e-9 * max(abs(low), abs(high)):
            room = abs(low) / 10 or 1.0
            low, high = low - room * bool(low), high + room
        rough = (high - low) / _TICKS
        power = 10.0 ** math.floor(math.log10(rough))
        step = power * next(size for size in (1, 2, 2.5, 5, 10) if size * power >= rough * 0.999)
        marks = step * np.arange(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
        largest = float(np.abs(marks).max())
        labels = [tick(100 * m, 100) + "%" if shares else tick(m, largest) for m in marks]
        return cls(title, marks[0], marks[-1], list(zip(marks, labels, strict=True)))

    @classmethod
    def of_shares(cls, title: str) -> "Axis":
        return cls.around(title, [0, 1], shares=True)

    @classmethod
    def of_dates(cls, title: str, moments: Floats) -> "Axis":
        low, span = moments.min(), max(np.ptp(moments), 1)
        pattern = next(pattern for days, pattern in _DATE_PATTERNS if span >= days * _DAY)
        epoch, marks = datetime(1970, 1, 1, tzinfo=UTC), low + span * np.array([0.1, 0.5, 0.9])
        ticks = [(mark, (epoch + timedelta(seconds=mark)).strftime(pattern)) for mark in marks]
        return cls(title, low, low + span, ticks)

    def place(self, values: ArrayLike) -> Floats:
        drawn = np.asarray(values, np.float64).clip(-_FURTHEST, _FURTHEST)
        shares = (drawn - self.low) / (self.high - self.low)
        return np.asarray(np.round(100 * shares, 1))

    def span(self, start: float, end: float) -> tuple[float, float]:
        """The left edge and the width of a bar."""
        left, right = sorted(self.place([start, end]).tolist())
        return left, round(right - left, 1)


@dataclass(frozen=True)
class Mark:
    path: str
    style: str
    label: str | None = None  # for the legend


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    # Words on the plot, each with its place from the left and from the bottom.
    notes: Sequence[tuple[float, float, str]] = ()


@dataclass(frozen=True)
class Plane:
    x: Axis
    y: Axis

    def line(self, xs: ArrayLike, ys: ArrayLike, style: str, label: str | None = None) -> Mark:
        return Mark(line_path(self.x.place(xs), 100 - self.y.place(ys)), f"line {style}", label)

    def dots(self, xs: ArrayLike, ys: ArrayLike, style: str, label: str | None = None) -> Mark:
        return Mark(dots_path(self.x.place(xs), 100 - self.y.place(ys)), f"dots {style}", label)

    def band(self, xs: Floats, low: Floats, high: Floats, style: str, label: str) -> Mark:
        outline = self.line(np.r_[xs, xs[::-1]], np.r_[low, high[::-1]], style)
        return Mark(f"{outline.path}Z", f"band {style}", label)

    def plot(self, title: str, caption: str, marks: Sequence[Mark]) -> Plot:
        return Plot(title, caption, self.x, self.y, marks)


@dataclass(frozen=True)
class Row:
    """A line of a chart that has one for each column, category or model."""

    label: str
    detail: str | None = None
    figure: str = ""
    bar: tuple[float, float] | None = None
    style: str = ""
    marks: Sequence[Mark] = ()


@dataclass(frozen=True)
class RowChart:
    title: str
    caption: str
    x: Axis
    rows: Sequence[Row]
    # Drawn over all the rows.
    marks: Sequence[Mark] = ()
    legend: Sequence[Mark] = ()


def line_path(xs: Floats, ys: Floats) -> str:
    return "M" + " ".join(_points(xs, ys, lambda x, y: f"{x:g} {y:g}"))


def dots_path(xs: Floats, ys: Floats) -> str:
    """A dot is a line of no length with round ends, which stays round when the chart stretches."""
    return "".join(_points(xs, ys, lambda x, y: f"M{x:g} {y:g}h0"))


def _points(xs: Floats, ys: Floats, spell: Callable[[float, float], str]) -> list[str]:
    points = np.column_stack([xs, ys]).round(1)
    moved = np.diff(points, axis=0, prepend=np.nan).any(axis=1)
    return [spell(x, y) for x, y in points[moved].tolist()]
