"""Backtests every method that there is time for, and fits the chosen ones again."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from dbautoml.forecasting.fitting import effects
from dbautoml.forecasting.fitting.backtest import Backtest
from dbautoml.forecasting.fitting.candidates import CANDIDATES, suitable
from dbautoml.forecasting.fitting.lab import Lab, Outcome, Task, planned
from dbautoml.forecasting.forecaster import Forecaster, Member
from dbautoml.forecasting.methods import BASELINES, METHODS, Plain
from dbautoml.scoring.model import Floats

# Of the time after reading. The rest is for the final fit.
_BACKTEST_SHARE = 0.52
# To weigh, judge, write and hand over a model: in all, and for each cell.
_CLOSING_SECONDS, _CLOSING_PER_CELL = 0.3, 1e-6


@dataclass(frozen=True)
class Search:
    by: Forecaster
    tried: Mapping[str, Outcome]
    skipped: tuple[str, ...]
    # Of the methods that learn something, some were wanted and none finished.
    is_cut_short: bool

    def forecasts(self, window: int) -> dict[str, Floats]:
        """On the choice window (0), or the test window (1)."""
        return {method: outcome.forecasts[window] for method, outcome in self.tried.items()}


def _closing_time(lab: Lab, by: Forecaster) -> float:
    seconds = _CLOSING_SECONDS + 0.02 * min(lab.clock.budget, 100)
    return lab.clock.deadline - seconds - _CLOSING_PER_CELL * len(by.panel.values)


def backtest_methods(
    lab: Lab, plain: Forecaster, backtest: Backtest, outside: effects.Effects
) -> Search:
    history, windows = backtest.layout.for_fitting(plain.history), (backtest.choice, backtest.test)
    by = effects.estimate(outside.proposals, plain, history)
    task = Task("backtest", by, history, backtest.series, tuple(window.rows for window in windows))
    methods = suitable(history, by.outlook, lab.options.algorithms)
    tried = {method: lab.run_here(method, task) for method in methods if method in BASELINES}
    others = [m for m in methods if m not in BASELINES] if len(backtest.choice.judged) else []
    own = history.take(backtest.series)
    costs = {
        m: (CANDIDATES[m].seconds(own, lab.effort), 0.0) for m in planned(lab, others, by.history)
    }
    until = time.monotonic() + _BACKTEST_SHARE * (_closing_time(lab, by) - time.monotonic())
    tried |= lab.run_all(task, costs, until, lambda each: backtest.choice.score(each.forecasts[0]))
    failed = {trial.algorithm for trial in lab.trials if trial.state == "failed"}
    skipped = tuple(method for method in others if method not in tried and method not in failed)
    learners = {method for method in others if not isinstance(METHODS[method], Plain)}
    return Search(by, tried, skipped, bool(learners) and not learners & set(tried))


def refit(
    lab: Lab, by: Forecaster, search: Search, weights: Mapping[str, float]
) -> tuple[tuple[Member, ...], Floats]:
    """A method that is not fitted again in time keeps its backtest's parameters, or drops out."""
    rows = by.history
    task = Task("refit", by, rows, rows.series, (rows,), search.tried)
    costs = {
        method: (
            CANDIDATES[method].seconds(rows, lab.effort),
            search.tried[method].forecast_seconds * len(rows),
        )
        for method in sorted(weights, key=lambda method: -weights[method])
        if method not in BASELINES
    }
    done = lab.run_all(task, costs, _closing_time(lab, by), lambda outcome: None)
    members, forecasts = [], []
    for method, weight in weights.items():
        if method in done:
            parameters, (forecast,) = done[method].parameters, done[method].forecasts
        elif method in BASELINES or 2 * costs[method][1] < lab.clock.left():
            parameters = search.tried[method].parameters
            forecast = by.by_method(method, parameters, rows)
        else:
            continue
        members.append(Member(method, weight, parameters))
        forecasts.append(forecast)
    if not members:
        return refit(lab, by, search, {"naive": 1.0})
    shares = [member.weight / sum(each.weight for each in members) for member in members]
    members = [replace(each, weight=share) for each, share in zip(members, shares, strict=True)]
    return tuple(members), by.blended(forecasts, shares, rows)
