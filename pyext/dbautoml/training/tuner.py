"""Runs one algorithm's search as trials of one size, so that their losses compare."""

import math
from collections.abc import Callable
from dataclasses import replace

from dbautoml.training import algorithms
from dbautoml.training.candidates import Candidate, Config
from dbautoml.training.lab import Lab
from dbautoml.training.pool import Run
from dbautoml.training.search.halving import Halving
from dbautoml.training.search.hypergd import HyperGD
from dbautoml.training.search.space import Choice, Search, Space, Suggestion
from dbautoml.training.trials import Outcome, Trial

# Losses closer than this share count as equal.
_NOISE = 0.001
_TRIALS_PER_BUDGET = 12


class Tuner:
    def __init__(self, lab: Lab, start: Config, loss: float | None) -> None:
        """Where the start's loss at this size is not known, the first trial measures it."""
        self.best, self._best_loss = start, math.inf if loss is None else loss
        self.has_improved = False
        self.trials = 0
        self._lab = lab
        self._halving = Halving(len(lab.folds))
        self._is_measured = loss is not None
        self._search: Search | None = None
        self._suggestion: Suggestion | None = None

    @classmethod
    def starting_from(cls, lab: Lab, best: Candidate, rows: int | None) -> "Tuner | None":
        """At a size that leaves time for many trials."""
        start = lab.on_subset(replace(best.config, effort=min(best.config.effort, 1.0), rows=rows))
        affordable = lab.clock.budget / _TRIALS_PER_BUDGET
        sized = start if lab.seconds(start) < 1.5 * affordable else lab.shrunk(start, affordable)
        if sized is None:
            return None
        return cls(lab, sized, best.loss if sized == best.config else None)

    def next_trial(self) -> Trial | None:
        """The same one until it is `launched`."""
        if not self._is_measured:
            return None if self.trials else self._trial(self.best)
        self._search = self._search or self._open_search()
        self._suggestion = self._suggestion or self._search.ask()
        if self._suggestion is None:
            return None
        return self._trial(replace(self.best, params=self._suggestion.params))

    def launched(self) -> None:
        self._suggestion, self.trials = None, self.trials + 1

    def receiver(self, config: Config) -> Callable[[Run[Outcome]], None]:
        """What to call when the present trial is over."""
        suggestion = self._suggestion

        def over(run: Run[Outcome]) -> None:
            loss = self._halving.note(run.result.losses) if run.result else math.inf
            if run.result and not run.result.candidate:
                loss = max(loss, self._best_loss)  # a trial that was cut must not lead
            if self._search and suggestion:
                self._search.tell(suggestion, loss)
            if loss < self._best_loss:
                self.has_improved = self._is_measured
                self.best, self._best_loss, self._is_measured = config, loss, True

        return over

    def _trial(self, config: Config) -> Trial:
        return replace(self._lab.trial(config), cutoffs=self._halving.cutoffs())

    def _open_search(self) -> Search:
        options, start, loss = self._lab.options, self.best.params, self._best_loss
        space = _useful_space(self._lab, self.best)
        if options.search == "hypergd":
            return HyperGD(space, start, loss, _NOISE * loss)
        from dbautoml.training.search.samplers import OptunaSearch  # slow to load

        return OptunaSearch(options.search, space, start, loss, options.seed)


def _useful_space(lab: Lab, start: Config) -> Space:
    """The algorithm's space, without what can make no difference on this table."""
    space, signals = dict(algorithms.load(start.algorithm).space), lab.dataset.signals
    if "log_target" in start.params:
        space = {"log_target": Choice((False, True)), **space}
    has_encodings = any(signal.role == "target" for signal in signals)
    has_interactions = any(signal.constructed for signal in signals)
    inputs = ["plain"] * has_encodings + ["encoded"] * has_interactions
    space["inputs"] = Choice((*inputs, "rich"))
    useless = {
        "inputs": not inputs,
        "keep": len(lab.dataset.columns) < 10,
        "ramps": all(signal.role != "number" for signal in signals),
        "scaling": all(signal.role != "number" for signal in signals),
        "linear_start": bool(lab.dataset.target.classes),
        "fine_bins": all(len(signal.edges) < 300 for signal in signals),
    }
    return {name: dimension for name, dimension in space.items() if not useless.get(name)}
