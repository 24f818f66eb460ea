"""Keeps the scorers in use, within a limit on their memory."""

from __future__ import annotations

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dbautoml.scoring.scorer import Scorer

DEFAULT_BYTES = 256 * 2**20
# Text encoders have an allowance of their own, or two in one query would evict each other.
_TIMES_FOR_ENCODERS = 8
# A scorer is stale after a minute unused, or longer where loading it again would cost much.
_LEAST_IDLE_SECONDS, _IDLE_TIMES_LOADING = 60, 300


class ScorerCache:
    """Drops the least recently used scorers, but always keeps the latest.

    Each load also drops the stale ones, or every refit would add to each backend's memory.
    A key must name one blob for ever, and a hit checks no rights: that is the caller's job.
    """

    def __init__(self, max_bytes: int = DEFAULT_BYTES) -> None:
        self.max_bytes = max_bytes
        self._scorers: OrderedDict[Hashable, Scorer] = OrderedDict()
        self._last_used: dict[Hashable, float] = {}
        self._patience: dict[Hashable, float] = {}
        self._lock = threading.Lock()
        # Loads take turns, so that a query's threads build a scorer once. Hits do not wait.
        self._loading = threading.RLock()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._scorers

    @property
    def nbytes(self) -> int:
        return sum(scorer.nbytes for scorer in list(self._scorers.values()))

    def find(self, key: Hashable) -> Scorer | None:
        with self._lock:
            if key in self._scorers:
                self._scorers.move_to_end(key)
                self._last_used[key] = time.monotonic()
            return self._scorers.get(key)

    def get(self, key: Hashable, load_blob: Callable[[], bytes]) -> Scorer:
        if scorer := self.find(key):
            return scorer
        with self._loading:
            return self.find(key) or self.put(key, load_blob())

    def put(self, key: Hashable, blob: bytes) -> Scorer:
        from dbautoml.scoring.scorer import Scorer  # A connection may never score.

        started = time.thread_time()  # A busy machine makes no model dearer to load.
        scorer = Scorer(blob)
        now, cost = time.monotonic(), time.thread_time() - started
        with self._lock:
            self._forget_stale(now)
            self._scorers[key], self._last_used[key] = scorer, now
            self._patience[key] = max(_LEAST_IDLE_SECONDS, _IDLE_TIMES_LOADING * cost)
            while len(self._scorers) > 1 and self._is_over_full():
                self._scorers.popitem(last=False)
        return scorer

    def _forget_stale(self, now: float) -> None:
        for key, used in list(self._last_used.items()):
            if key not in self._scorers or now - used > self._patience[key]:
                self._scorers.pop(key, None)
                del self._last_used[key], self._patience[key]

    def _is_over_full(self) -> bool:
        encoders = sum(scorer.encoder_bytes for scorer in self._scorers.values())
        return max(self.nbytes, encoders / _TIMES_FOR_ENCODERS) > self.max_bytes

    def discard(self, key: Hashable) -> None:
        with self._lock:
            self._scorers.pop(key, None)

    def clear(self) -> None:
        with self._lock:
            self._scorers.clear()
