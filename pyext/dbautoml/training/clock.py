"""The fit's time."""

import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Clock:
    started: float
    deadline: float

    @property
    def budget(self) -> float:
        return max(self.deadline - self.started, 1e-3)

    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def left(self) -> float:
        return self.deadline - time.monotonic()
