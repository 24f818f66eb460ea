"""Search spaces, and what a search over one must offer."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from dbautoml.records import Setting

Params = Mapping[str, Any]


@dataclass(frozen=True)
class Range:
    """Numbers from `low` to `high`, at positions from 0 to 1."""

    low: float
    high: float
    log: bool = False
    integer: bool = False

    def value(self, position: float) -> float:
        low, high = self._scaled(self.low), self._scaled(self.high)
        scaled = low + (high - low) * min(max(position, 0.0), 1.0)
        value = math.exp(scaled) if self.log else scaled
        return round(value) if self.integer else float(f"{value:.4g}")

    def position(self, value: float) -> float:
        low, high = self._scaled(self.low), self._scaled(self.high)
        return (self._scaled(min(max(value, self.low), self.high)) - low) / (high - low)

    def _scaled(self, value: float) -> float:
        return math.log(value) if self.log else value


@dataclass(frozen=True)
class Choice:
    values: tuple[Setting, ...]


Space = Mapping[str, Range | Choice]


@dataclass(frozen=True)
class Suggestion:
    number: int
    params: Params


class Search(Protocol):
    """Suggestions may be answered in any order, and more asked for meanwhile."""

    def ask(self) -> Suggestion | None:
        """The next trial, or None where there is none until more are answered."""

    def tell(self, suggestion: Suggestion, loss: float) -> None:
        """Answer a suggestion. A trial that failed has an infinite loss."""
