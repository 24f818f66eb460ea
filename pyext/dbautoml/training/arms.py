"""One algorithm's line of inquiry: what it would try next, and what it makes of the result."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from dbautoml.training import algorithms
from dbautoml.training.candidates import Candidate, Config
from dbautoml.training.lab import Lab
from dbautoml.training.pool import Run
from dbautoml.training.portfolio import starting_configs
from dbautoml.training.search.space import Params
from dbautoml.training.trials import Outcome, Trial
from dbautoml.training.tuner import Tuner

# Running a configuration again is worth it for this many times the work.
_WORTH_GROWING = 1.8
_TRIALS_BETWEEN_GROWTH = 8
_GROWTH = 2.5
_PAYS = 0.999
_GROWTH_URGENCY = 3.0
_PORTFOLIO_URGENCY = 1.5
_MOST_FAILURES = 3


@dataclass(frozen=True)
class Move:
    trial: Trial
    # How much more it is expected to gain than an ordinary trial of the algorithm.
    urgency: float
    launched: Callable[[], object]
    over: Callable[[Run[Outcome]], None] | None = None


class Arm:
    """Grows its best configuration, tries the portfolio's others, then searches."""

    def __init__(self, lab: Lab, name: str, rows: int | None) -> None:
        self.name, self._lab, self._rows = name, lab, rows
        self.spent = sum(trial.seconds for trial in lab.trials if trial.algorithm == name)
        tried = [_own(each.params) for each in lab.launched if each.algorithm == name]
        configs = starting_configs(name, lab.dataset.target)
        self._queue = [lab.on_subset(each) for each in configs if _own(each.params) not in tried]
        self._tuner: Tuner | None = None
        self._grown: list[Config] = []
        self._trials_at_growth = 0
        self._effort_pays = True
        self._failures = 0

    @property
    def best(self) -> Candidate | None:
        own = (each for each in self._lab.candidates if each.config.algorithm == self.name)
        return min(own, key=lambda each: each.loss, default=None)

    def next_move(self) -> Move | None:
        if self._failures >= _MOST_FAILURES:
            return None
        if (best := self.best) is None:
            # Its proxy may still be running; if not, the next configuration stands in.
            is_busy = any(run.label == self.name for run in self._lab.pool.running)
            return None if is_busy or self._was_cut() else self._from_portfolio(None)
        growth = self._growth(best)
        if "tune" in self._lab.options.skip:
            return growth if growth and growth.urgency > 1 else None
        if growth and self._is_due(growth):
            return growth
        return self._from_portfolio(best) or self._tune(best) or growth

    def _was_cut(self) -> bool:
        """A proxy that fell far behind rules out a minor algorithm, but not yet a major one."""
        cuts = sum(t.algorithm == self.name and t.state == "stopped" for t in self._lab.trials)
        return cuts >= algorithms.load(self.name).share / 4

    def note(self, run: Run[Outcome]) -> None:
        self._failures = self._failures + 1 if run.result is None else 0

    def _growth(self, best: Candidate) -> Move | None:
        """The best configuration again, on more rows or with more effort."""
        lab = self._lab
        leader = self._tuner.best if self._tuner and self._tuner.has_improved else best.config
        done = [leader, *(each for each in self._grown if each.params == leader.params)]
        largest = max(done, key=lab.seconds)
        is_reduced = largest.rows is not None or largest.effort < max(1.0, best.config.effort)
        effort = max(1.0, best.config.effort) if is_reduced else _GROWTH * largest.effort
        config = lab.shrunk(Config(self.name, leader.params, effort), math.inf)
        if config is None or lab.seconds(config) < _WORTH_GROWING * lab.seconds(largest):
            return None
        if _rows(lab, config) < _rows(lab, best.config) or not (is_reduced or self._effort_pays):
            return None

        def over(run: Run[Outcome]) -> None:
            grown = run.result and run.result.candidate
            if not is_reduced and not (grown and grown.loss < _PAYS * best.loss):
                self._effort_pays = False

        def launched() -> None:
            self._grown.append(config)
            self._trials_at_growth = self._tuner.trials if self._tuner else 0

        return Move(lab.trial(config), _GROWTH_URGENCY if is_reduced else 1.0, launched, over)

    def _is_due(self, growth: Move) -> bool:
        """At once if the proxy was cut down; later, after enough search or at the last chance."""
        searched = (self._tuner.trials if self._tuner else 0) - self._trials_at_growth
        return (
            (growth.urgency > 1 and not self._grown)
            or searched >= _TRIALS_BETWEEN_GROWTH
            or self._lab.left() < 2 * growth.trial.seconds
        )

    def _from_portfolio(self, best: Candidate | None) -> Move | None:
        lab = self._lab
        if not self._queue:
            return None
        allowance = max(lab.clock.budget / 5, 0.0, *map(lab.seconds, self._grown))
        config = lab.shrunk(self._queue[0], allowance)
        if config is None or _rows(lab, config) < 0.7 * _rows(lab, (best or lab.best).config):
            return None
        return Move(lab.trial(config), _PORTFOLIO_URGENCY, lambda: self._queue.pop(0))

    def _tune(self, best: Candidate) -> Move | None:
        lab = self._lab
        # Until its first trial, a tuner starts from whatever is best by then.
        if self._tuner is None or not self._tuner.trials:
            self._tuner = Tuner.starting_from(lab, best, self._rows)
        if self._tuner is None or (trial := self._tuner.next_trial()) is None:
            return None
        if trial.seconds > 0.8 * lab.left():
            return None
        return Move(trial, 1.0, self._tuner.launched, self._tuner.receiver(trial.config))


def _own(params: Params) -> Params:
    """Without the choice of columns."""
    return {name: value for name, value in params.items() if name not in ("keep", "ranker")}


def _rows(lab: Lab, config: Config) -> int:
    return config.rows or lab.dataset.splits.train_size
