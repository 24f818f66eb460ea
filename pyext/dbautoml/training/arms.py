"""One algorithm's line of inquiry: what it would try next, and what it makes of the result."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dbautoml.training import algorithms
from dbautoml.training.candidates import Candidate, Config
from dbautoml.training.lab import Lab
from dbautoml.training.pool import Run
from dbautoml.training.portfolio import starting_configs
from dbautoml.training.search.hypergd import HyperGD
from dbautoml.training.search.space import Choice, Params, Search, Space, Suggestion
from dbautoml.training.trials import Outcome, Trial

# Running a configuration again is worth it for this many times the work.
_WORTH_GROWING = 1.8
_TRIALS_BETWEEN_GROWTH = 8
_NOISE = 0.001
_MOST_FAILURES = 3


@dataclass(frozen=True)
class Move:
    trial: Trial
    # How much more it is expected to gain than an ordinary trial of the algorithm.
    urgency: float
    launched: Callable[[], None]
    over: Callable[[Run[Outcome]], None] | None = None


class Halving:
    """Asynchronous successive halving, with folds as the resource."""

    def __init__(self, folds: int) -> None:
        self._rungs = sorted({rung for rung in (1, (folds + 1) // 2) if rung < folds})
        self._folds = folds
        self._losses: dict[int, list[float]] = defaultdict(list)
        # How the loss over the first folds differs from the loss over all, for whole trials.
        self._gaps: dict[int, list[float]] = defaultdict(list)

    def cutoffs(self) -> dict[int, float]:
        """A trial goes on if it is in the better part of those that reached the rung."""
        return {
            rung: float(np.quantile(losses, 0.4))
            if len(losses := self._losses[rung]) > 1
            else math.inf
            for rung in self._rungs
        }

    def note(self, outcome: Outcome) -> float:
        """Returns the trial's loss over all the folds, estimated if it was cut."""
        last = max(outcome.losses)
        for rung, loss in outcome.losses.items():
            self._losses[rung].append(loss)
            if last == self._folds:
                self._gaps[rung].append(outcome.losses[last] - loss)
        return outcome.losses[last] + float(np.mean(self._gaps[last] or 0.0))


class Arm:
    """Grows its best configuration, tries the portfolio's others, then searches."""

    def __init__(
        self, lab: Lab, name: str, rows: int | None, adapt: Callable[[Config], Config]
    ) -> None:
        self.name, self._lab, self._rows = name, lab, rows
        self.spent = sum(trial.seconds for trial in lab.trials if trial.algorithm == name)
        tried = [each.params for each in lab.launched if each.algorithm == name]
        configs = starting_configs(name, lab.dataset.target)
        self._queue = [adapt(each) for each in configs if each.params not in tried]
        self._adapt = adapt
        self._halving = Halving(len(lab.folds))
        self._search: Search | None = None
        self._suggestion: Suggestion | None = None
        # The search's best trial, whose effort and rows every other one copies.
        self._reference: tuple[Config, float] | None = None
        self._awaiting_reference = False
        self._grown: list[Config] = []
        self._since_growth = 0
        self._failures = 0

    @property
    def best(self) -> Candidate | None:
        own = (each for each in self._lab.candidates if each.config.algorithm == self.name)
        return min(own, key=lambda each: each.loss, default=None)

    def next_move(self) -> Move | None:
        if self._failures >= _MOST_FAILURES:
            return None
        return self._grow() or self._from_portfolio() or self._tune() or self._grow(last=True)

    def note(self, run: Run[Outcome]) -> None:
        self._failures = self._failures + 1 if run.result is None else 0

    def _seconds(self, config: Config) -> float:
        return self._lab.costs.seconds(self._lab.dataset, config, len(self._lab.folds))

    def _shrunk(self, config: Config, seconds: float) -> Config | None:
        lab = self._lab
        seconds = max(min(seconds, 0.8 * lab.left()), 1e-3)
        return lab.costs.shrink(lab.dataset, config, len(lab.folds), seconds)

    def _trial(self, config: Config) -> Trial:
        return Trial(config, self._lab.folds, self._seconds(config))

    def _grow(self, last: bool = False) -> Move | None:
        """The best configuration again, on more rows or with more effort."""
        if (best := self.best) is None:
            return None
        params = self._reference[0].params if self._reference else best.config.params
        params = self._adapt(Config(self.name, params)).params if not self._reference else params
        done = [e.config for e in self._lab.candidates if e.config.algorithm == self.name]
        done = [each for each in done + self._grown if each.params in (params, best.config.params)]
        done = [each for each in done if each.params == params] or done
        largest = max(done, key=self._seconds)
        was_cut_short = largest.rows is not None or largest.effort < 1
        effort = max(1.0, largest.effort) if was_cut_short else 2.5 * largest.effort
        config = self._shrunk(Config(self.name, params, max(effort, best.config.effort)), math.inf)
        if config is None or self._seconds(config) < _WORTH_GROWING * self._seconds(largest):
            return None
        is_first = was_cut_short and not self._grown
        is_last_chance = last or self._lab.left() < 2.5 * self._seconds(config)
        if not (is_first or is_last_chance or self._since_growth >= _TRIALS_BETWEEN_GROWTH):
            return None

        def launched() -> None:
            self._grown.append(replace(config, params=params))
            self._since_growth = 0

        return Move(self._trial(config), 3.0 if was_cut_short else 1.0, launched)

    def _from_portfolio(self) -> Move | None:
        if not self._queue:
            return None
        best = self.best
        largest = max([0.0, *map(self._seconds, self._grown), best.seconds if best else 0.0])
        config = self._shrunk(self._queue[0], max(self._lab.clock.budget / 5, largest))
        if config is None or (
            best and (config.rows or math.inf) < 0.7 * (best.config.rows or len(self._lab.dataset))
        ):
            return None

        def launched() -> None:
            self._queue.pop(0)

        return Move(self._trial(config), 1.5, launched)

    def _tune(self) -> Move | None:
        best = self.best
        if best is None or self._awaiting_reference or "tune" in self._lab.options.skip:
            return None
        if self._search is None or self._reference is None:
            return self._begin_search(best)
        search, suggestion = self._search, self._suggestion or self._search.ask()
        self._suggestion = suggestion
        if suggestion is None:
            return None
        config = replace(self._reference[0], params=suggestion.params)
        if self._seconds(config) > 0.8 * self._lab.left():
            return None

        def launched() -> None:
            self._suggestion, self._since_growth = None, self._since_growth + 1

        def over(run: Run[Outcome]) -> None:
            loss = self._halving.note(run.result) if run.result else math.inf
            if self._reference and run.result and not run.result.candidate:
                loss = max(loss, self._reference[1])  # a trial that was cut must not lead
            search.tell(suggestion, loss)
            if self._reference and loss < self._reference[1]:
                self._reference = (config, loss)

        trial = replace(self._trial(config), cutoffs=self._halving.cutoffs())
        return Move(trial, 1.0, launched, over)

    def _begin_search(self, best: Candidate) -> Move | None:
        """Trials are compared at one size, small enough for many: the start is run at it first."""
        start = self._adapt(
            replace(best.config, effort=min(best.config.effort, 1.0), rows=self._rows)
        )
        affordable = self._lab.clock.budget / 15
        config = (
            start if self._seconds(start) < 1.5 * affordable else self._shrunk(start, affordable)
        )
        if config is None:
            return None
        if config == best.config:
            self._open_search(config, best.loss)
            return self._tune()

        def launched() -> None:
            self._awaiting_reference = True

        def over(run: Run[Outcome]) -> None:
            self._awaiting_reference = False
            if run.result:
                self._open_search(config, self._halving.note(run.result))

        trial = replace(self._trial(config), cutoffs=self._halving.cutoffs())
        return Move(trial, 1.0, launched, over)

    def _open_search(self, config: Config, loss: float) -> None:
        self._reference = (config, loss)
        space, options = _space(self._lab, config.params, self.name), self._lab.options
        if options.search == "hypergd":
            self._search = HyperGD(space, config.params, loss, _NOISE * loss)
        else:
            from dbautoml.training.search.samplers import OptunaSearch

            self._search = OptunaSearch(options.search, space, config.params, loss, options.seed)


def _space(lab: Lab, params: Params, algorithm: str) -> Space:
    """The algorithm's space, without what can make no difference on this table."""
    space, signals = dict(algorithms.load(algorithm).space), lab.dataset.signals
    if "log_target" in params:
        space = {"log_target": Choice((False, True)), **space}
    inputs = ["plain"] * any(signal.role == "target" for signal in signals)
    inputs += ["encoded"] * any(signal.constructed for signal in signals)
    space["inputs"] = Choice((*inputs, "rich"))
    useless = {
        "inputs": not inputs,
        "keep": len(lab.dataset.columns) < 10,
        "linear_start": bool(lab.dataset.target.classes),
        "fine_bins": all(len(signal.edges) < 300 for signal in signals),
    }
    return {name: dimension for name, dimension in space.items() if not useless.get(name)}
