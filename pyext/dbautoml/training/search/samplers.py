"""Random, Bayesian and evolutionary search, from Optuna's samplers."""

import math

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from dbautoml.training.search.space import Choice, Params, Range, Space, Suggestion

# A fit affords tens of trials for an algorithm, so models and populations must start small.
_WARM_UP = 6


class OptunaSearch:
    """Optuna sees a range as positions from 0 to 1."""

    def __init__(self, kind: str, space: Space, start: Params, loss: float, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space, self._start = space, start
        self._study = optuna.create_study(sampler=_sampler(kind, seed))
        self._distributions = {name: _distribution(each) for name, each in space.items()}
        self._study.enqueue_trial(
            {
                name: each.position(start[name]) if isinstance(each, Range) else start[name]
                for name, each in space.items()
                if isinstance(each, Range) or start[name] in each.values
            }
        )
        self._study.tell(self._study.ask(self._distributions), loss)

    def ask(self) -> Suggestion:
        trial = self._study.ask(self._distributions)
        sampled = {
            name: each.value(trial.params[name]) if isinstance(each, Range) else trial.params[name]
            for name, each in self._space.items()
        }
        return Suggestion(trial.number, {**self._start, **sampled})

    def tell(self, suggestion: Suggestion, loss: float) -> None:
        if math.isfinite(loss):
            self._study.tell(suggestion.number, loss)
        else:
            self._study.tell(suggestion.number, state=optuna.trial.TrialState.FAIL)


def _sampler(kind: str, seed: int) -> optuna.samplers.BaseSampler:
    if kind == "bayesian":
        return optuna.samplers.TPESampler(n_startup_trials=_WARM_UP, seed=seed)
    if kind == "evolutionary":
        return optuna.samplers.NSGAIISampler(population_size=_WARM_UP, seed=seed)
    return optuna.samplers.RandomSampler(seed=seed)


def _distribution(dimension: Range | Choice) -> BaseDistribution:
    if isinstance(dimension, Choice):
        return CategoricalDistribution(dimension.values)
    return FloatDistribution(0.0, 1.0)
