"""Fine-tunes an encoder: a few runs, of which those that fall behind are stopped early."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dbautoml.scoring.model import Encoded, Singles
from dbautoml.scoring.text.encoding import Tokenizer, Tokens
from dbautoml.text.linear import Labelled
from dbautoml.text.network import Network
from dbautoml.text.schedule import STEPS_PER_HORIZON, Attempt, Schedule, Tuned, Tuning

_HEAD_RATE = 1e-3
_WEIGHT_DECAY = 0.01
_FEWEST_ROWS_A_THREAD = 8
# Batches are cut from this many batches' rows, sorted by length, so that few tokens are padding.
_BATCHES_PER_POOL = 50
_STEPS_BETWEEN_CHECKS = 500
_TOKENS_AT_ONCE = 1_024
_CENTRING_ROWS = 64
# A row costs this share as much to predict as to learn from.
_PREDICTING_SHARE = 0.4


def gpu_memory() -> int:
    """Zero where there is no GPU."""
    return int(torch.cuda.mem_get_info()[0]) if torch.cuda.is_available() else 0


def fine_tune(tuning: Tuning) -> Tuned | None:
    """None if there was no time for a single step."""
    return _Search(tuning).run()


@dataclass(frozen=True, eq=False)
class _Check:
    """One look at the validation rows. The smallest `rank` is best."""

    rank: tuple[float, float]
    schedule: Schedule
    reader: Encoded
    outputs: Singles


class _Search:
    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self._deadline = tuning.deadline
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._tokenize = Tokenizer(tuning.start.encoder.tokenizer, tuning.start.tokens)
        self._held = list(map(self._tokenize, tuning.held))
        self._best: _Check | None = None
        self._rungs: dict[int, list[tuple[float, float]]] = defaultdict(list)
        self._longest_run = 0.0

    def run(self) -> Tuned | None:
        attempts = []
        for schedule in self._tuning.schedules:
            started = time.monotonic()
            if self._deadline - started <= 1.05 * self._longest_run:
                break
            attempts.append(self._attempt(schedule))
            self._longest_run = max(self._longest_run, attempts[-1].seconds)
        if self._best is None:
            return None
        best = self._best
        return Tuned(best.reader, best.outputs, best.schedule, tuple(attempts), self._device)

    def _attempt(self, schedule: Schedule) -> Attempt:
        """Asynchronous halving: at each check, a run goes on only from the better half so far."""
        tuning, started = self._tuning, time.monotonic()
        run = _Run(tuning, schedule, self._tokenize, self._device)
        scores, is_cut = {(math.inf, math.inf): math.nan}, False
        for rung in run.checkpoints(self._deadline):
            outputs = run.predict(self._held)
            if not np.isfinite(outputs).all():
                is_cut = True
                break
            score, rank = tuning.judge(outputs)
            scores[rank] = score
            if self._best is None or rank < self._best.rank:
                self._best = _Check(rank, run.schedule, run.network.reader(), outputs)
            rivals = self._rungs[rung]
            is_cut = sum(rival < rank for rival in rivals) > len(rivals) // 2 and not run.is_over
            rivals.append(rank)
            if is_cut:
                break
        return Attempt(
            run.schedule, scores[min(scores)], is_cut, started, time.monotonic() - started
        )


class _Run:
    def __init__(
        self, tuning: Tuning, schedule: Schedule, tokenize: Callable[[str], Tokens], device: str
    ) -> None:
        self._tuning, self._tokenize, self._device = tuning, tokenize, device
        # A schedule that has its steps is being repeated.
        self._last_step, self.schedule = schedule.steps, replace(schedule, steps=0)
        blocks = len(tuning.start.encoder.blocks)
        self.network = Network(tuning.start, blocks // 5 * (device == "cpu"), device)
        first = list(map(tokenize, tuning.texts[:_CENTRING_ROWS]))
        self.network.centre_on([first[at] for at in rows] for rows in _by_length(first))
        learned = [each for each in self.network.blocks.parameters() if each.requires_grad]
        self._weights = [*learned, *self.network.head.parameters()]
        # Threads that share each product wait for each other hundreds of times a step, which on a
        # busy server is no quicker than one thread. With a part of the batch each, they wait once.
        parts = max(1, min(tuning.threads, schedule.batch // _FEWEST_ROWS_A_THREAD))
        self._parts = parts if device == "cpu" else 1
        torch.set_num_threads(tuning.threads // self._parts)
        self._threads = ThreadPoolExecutor(self._parts, "", torch.set_flush_denormal, (True,))
        self._rates = (schedule.rate, schedule.rate, _HEAD_RATE)
        groups: list[dict[str, Any]] = [
            {"params": [each for each in learned if each.dim() > 1], "weight_decay": _WEIGHT_DECAY},
            {"params": [each for each in learned if each.dim() == 1]},
            {"params": list(self.network.head.parameters())},
        ]
        self._optimiser = torch.optim.AdamW(groups, weight_decay=0, fused=True)
        self._steps_per_epoch = math.ceil(len(tuning.texts) / schedule.batch)

    @property
    def is_over(self) -> bool:
        return self.schedule.steps >= (self._last_step or self.schedule.horizons[-1])

    def checkpoints(self, deadline: float) -> Iterator[int]:
        """Learns, and pauses after each epoch or part of a long one, and at the end."""
        batches, rungs, spent = self._batches(), count(), 0.0
        parts = math.ceil(self._steps_per_epoch / _STEPS_BETWEEN_CHECKS)
        between = math.ceil(self._steps_per_epoch / parts)
        for step in count():
            started = time.monotonic()
            if step % STEPS_PER_HORIZON == 0 and not self._last_step:
                self._plan(deadline - started, spent / max(step, 1), between)
            self._learn(*next(batches))
            spent += time.monotonic() - started
            checking = self._steps_per_check() * spent / (step + 1)
            is_late = time.monotonic() + checking + 2 * spent / (step + 1) > deadline
            if self.is_over or is_late:
                yield next(rungs)
                return
            is_near_end = self.schedule.horizons[-1] - step < between / 3
            if (step + 1) % between == 0 and not (is_near_end or self._last_step):
                yield next(rungs)

    def _steps_per_check(self) -> float:
        return _PREDICTING_SHARE * len(self._tuning.held) / self.schedule.batch

    def _plan(self, seconds: float, seconds_per_step: float, between: int) -> None:
        """A shorter schedule that ends at a low rate beats a long one that time cuts off."""
        horizon, done = math.ceil(self._tuning.epochs * self._steps_per_epoch), self.schedule.steps
        if seconds_per_step:
            checking = self._steps_per_check()
            room = (0.98 * seconds / seconds_per_step - checking) / (1 + checking / between)
            horizon = int(min(horizon, done + max(room, 1)))
        self.schedule = replace(self.schedule, horizons=(*self.schedule.horizons, horizon))

    def _batches(self) -> Iterator[tuple[list[Tokens], Labelled]]:
        """Texts are tokenized a pool at a time, since time may end long before they do."""
        tuning, size = self._tuning, self.schedule.batch
        generator = np.random.default_rng(tuning.seed)
        while True:
            order, step = generator.permutation(len(tuning.texts)), size * _BATCHES_PER_POOL
            for pool in np.split(order, range(step, len(order), step)):
                rows = [self._tokenize(tuning.texts[at]) for at in pool]
                by_length = np.argsort(list(map(len, rows)), kind="stable")
                for start in generator.permutation(range(0, len(pool), size)):
                    batch = by_length[start : start + size]
                    yield [rows[at] for at in batch], tuning.labels.take(pool[batch])

    def _learn(self, rows: Sequence[Tokens], labels: Labelled) -> None:
        share = self.schedule.share_of_rate(self.schedule.steps)
        for group, rate in zip(self._optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * share
        parts = [slice(at, None, self._parts) for at in range(min(self._parts, len(rows)))]
        shares = [rows[part] for part in parts], map(labels.take, parts)
        gradients = self._threads.map(self._gradients, *shares)
        for weights, *own in zip(self._weights, *gradients, strict=True):
            weights.grad = reduce(torch.Tensor.add_, own)
        self._optimiser.step()
        self._optimiser.zero_grad()
        self.schedule = replace(self.schedule, steps=self.schedule.steps + 1)

    def _gradients(self, rows: Sequence[Tokens], labels: Labelled) -> Sequence[torch.Tensor]:
        in_half = self._device == "cuda" and torch.cuda.is_bf16_supported(False)
        with torch.autocast(self._device, torch.bfloat16, enabled=in_half):
            raw = self.network(rows).float()
        # For every task, the loss's gradient at the outputs is their error.
        errors = labels.errors(raw.detach().cpu().numpy()) / self.schedule.batch
        return torch.autograd.grad(raw, self._weights, torch.tensor(errors, device=self._device))

    def predict(self, rows: Sequence[Tokens]) -> Singles:
        outputs = np.empty((len(rows), len(self._tuning.start.bias)), np.float32)

        def fill(batch: NDArray[np.intp]) -> None:
            with torch.no_grad():
                outputs[batch] = self.network([rows[at] for at in batch]).cpu().numpy()

        list(self._threads.map(fill, _by_length(rows)))
        return outputs


def _by_length(rows: Sequence[Tokens]) -> Iterator[NDArray[np.intp]]:
    order = np.argsort([-len(row) for row in rows], kind="stable")
    while len(order):
        batch, order = np.split(order, [max(1, _TOKENS_AT_ONCE // len(rows[order[0]]))])
        yield batch
