"""A forecast fit, stage by stage."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dbautoml.analysis.report.forecast_facts import SERVED, Judgement, write_backtest
from dbautoml.forecasting.blob import write_blob
from dbautoml.forecasting.fitting import blending, effects, judging, wording
from dbautoml.forecasting.fitting.backtest import Backtest
from dbautoml.forecasting.fitting.calibration import Misses, calibrate
from dbautoml.forecasting.fitting.candidates import CANDIDATES, suitable
from dbautoml.forecasting.fitting.lab import Lab, Outcome, Task, planned
from dbautoml.forecasting.fitting.reading import read_series
from dbautoml.forecasting.forecaster import Forecaster, Member
from dbautoml.forecasting.intervals import Intervals
from dbautoml.forecasting.methods import BASELINES
from dbautoml.forecasting.model import Forecasts, Model, Plan
from dbautoml.forecasting.request import ForecastRequest, ForecastResult
from dbautoml.records import Score
from dbautoml.scoring.model import Floats
from dbautoml.training.request import Link

# Of the time after reading. The rest is for the final fit.
_BACKTEST_SHARE = 0.52
# To weigh, judge, write and hand over a model: in all, and for each cell.
_CLOSING_SECONDS, _CLOSING_PER_CELL = 0.3, 1e-6


def fit(request: ForecastRequest, link: Link) -> ForecastResult:
    lab = Lab(request, link)
    with lab.stage("read") as decide:
        reading = read_series(request)
        plan = reading.plan
        plain = Forecaster(reading.panel, plan.outlook, plan.columns.totals)
        backtest = Backtest.of(plain, reading.layout, plan.metric, request.options.seed)
        decide(wording.describe_series(plan, len(plain.panel)))
    with lab.stage("effects") as decide:
        outside = effects.choose(lab, plain, backtest, plan)
        decide(", ".join(outside.used) or ("none helps" if outside.gains else "skipped: none"))
    with lab.stage("backtest") as decide:
        search = _backtest(lab, plain, backtest, outside)
        origins = wording.plural(len(backtest.layout.choice), "origin")
        decide(f"{wording.plural(len(search.tried), 'method')} from {origins}")
    with lab.stage("blend") as decide:
        choice = blending.choose(backtest.choice, search.forecasts(0), search.by, lab.options.seed)
        decide(wording.describe_weights(choice.weights))
    if choice.reason:
        outside = replace(outside, proposals=(), used=())
    with lab.stage("refit") as decide:
        by = effects.estimate(outside.proposals, plain, plain.history)
        members, values = _refit(lab, by, search, choice.weights)
        weights = {member.method: member.weight for member in members}
        decide(f"{wording.plural(len(members), 'method')} on all the history")
    with lab.stage("test") as decide:
        test = _test(search, backtest, weights, plan)
        decide(wording.against_naive(test.judgement) if test.judgement else "skipped: too short")
    fallback = set(weights) <= set(BASELINES) and (not choice.reason or search.is_cut_short)
    if fallback:
        choice = blending.Choice(weights, "time ran out before another method was ready")
    model = Model(
        plan,
        by.panel,
        members,
        tuple(by.drivers),
        test.intervals,
        Forecasts.of(values, by, plan, test.intervals),
    )
    verdicts = wording.verdicts(choice, test.judgement, plan, backtest.layout.steps)
    return ForecastResult(
        blob=write_blob(_without_unused_columns(model, outside)),
        backtest=test.file,
        score=test.score,
        rows=reading.rows,
        fallback=fallback,
        summary=wording.describe_series(plan, len(by.panel)),
        features=tuple(wording.features(request, outside)),
        findings=(*verdicts, *reading.findings, *wording.skipped(search.skipped)),
        stages=tuple(lab.stages),
        trials=tuple(lab.trials),
        leaderboard=tuple(wording.leaderboard(test.judgement, weights, search.tried)),
    )


@dataclass(frozen=True)
class _Search:
    by: Forecaster
    tried: Mapping[str, Outcome]
    skipped: tuple[str, ...]

    def forecasts(self, window: int) -> dict[str, Floats]:
        """On the choice window (0), or the test window (1)."""
        return {method: outcome.forecasts[window] for method, outcome in self.tried.items()}

    @property
    def is_cut_short(self) -> bool:
        return bool(self.skipped) and set(self.tried) <= set(BASELINES)


def _closing_time(lab: Lab, by: Forecaster) -> float:
    seconds = _CLOSING_SECONDS + 0.02 * min(lab.clock.budget, 100)
    return lab.clock.deadline - seconds - _CLOSING_PER_CELL * len(by.panel.values)


def _backtest(lab: Lab, plain: Forecaster, backtest: Backtest, outside: effects.Effects) -> _Search:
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
    return _Search(by, tried, skipped)


def _refit(
    lab: Lab, by: Forecaster, search: _Search, weights: Mapping[str, float]
) -> tuple[tuple[Member, ...], Floats]:
    """A method that is not fitted again in time keeps its backtest's parameters, or drops out."""
    rows = by.history
    task = Task("refit", by, rows, rows.series, (rows,))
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
        return _refit(lab, by, search, {"naive": 1.0})
    shares = [member.weight / sum(each.weight for each in members) for member in members]
    members = [replace(each, weight=share) for each, share in zip(members, shares, strict=True)]
    return tuple(members), by.blended(forecasts, shares, rows)


@dataclass(frozen=True)
class _Test:
    score: Score
    judgement: Judgement | None
    file: bytes | None
    intervals: Intervals


def _test(search: _Search, backtest: Backtest, weights: Mapping[str, float], plan: Plan) -> _Test:
    by, window = search.by, backtest.test
    served = [
        by.blended([search.forecasts(at)[m] for m in weights], list(weights.values()), each.rows)
        for at, each in enumerate((backtest.choice, window))
    ]
    earlier, later = Misses.of(backtest.choice, served[0], by), Misses.of(window, served[1], by)
    intervals = calibrate(earlier, later, by)
    forecasts = {SERVED: served[1], **search.forecasts(1)}
    score = judging.score(window, forecasts, plan.metric)
    if score.value is None:
        return _Test(score, None, None, intervals)
    seconds = {
        m: t.fit_seconds + t.forecast_seconds * len(backtest.series)
        for m, t in search.tried.items()
    }
    seconds[SERVED] = sum(seconds[method] for method in weights)
    # The band that is measured here has not seen these errors. The one that is served has.
    shown = judging.tested(window, forecasts, calibrate(*earlier.halves(), by), by, plan)
    judgement = judging.judge(window, forecasts, seconds, shown)
    return _Test(score, judgement, write_backtest(judgement, shown), intervals)


def _without_unused_columns(model: Model, outside: effects.Effects) -> Model:
    """Newer history then needs only the known columns that help."""
    known = tuple(each for each in model.plan.columns.known if each.column.name in outside.used)
    sources = next((each.sources for each in model.drivers if each.kind == "known"), [])
    plan = replace(model.plan, columns=replace(model.plan.columns, known=known))
    return replace(
        model,
        plan=plan if known else replace(plan, future=None),
        panel=replace(model.panel, known=model.panel.known[sources]),
        drivers=tuple(
            replace(each, sources=np.arange(len(sources))) if each.kind == "known" else each
            for each in model.drivers
        ),
    )
