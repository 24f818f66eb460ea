"""A forecast fit, stage by stage."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dbautoml.forecasting.blob import write_blob
from dbautoml.forecasting.fitting import blending, effects, wording
from dbautoml.forecasting.fitting.backtest import Backtest
from dbautoml.forecasting.fitting.examination import examine
from dbautoml.forecasting.fitting.lab import Lab
from dbautoml.forecasting.fitting.reading import read_series
from dbautoml.forecasting.fitting.rival import Rival
from dbautoml.forecasting.fitting.search import Search, backtest_methods, refit
from dbautoml.forecasting.forecaster import Forecaster, Member
from dbautoml.forecasting.methods import BASELINES
from dbautoml.forecasting.model import Forecasts, Model
from dbautoml.forecasting.request import ForecastRequest, ForecastResult
from dbautoml.training.request import Link

_FALLBACK = "time ran out, or the other methods failed"


def fit(request: ForecastRequest, link: Link) -> ForecastResult:
    lab = Lab(request, link)
    with lab.stage("read") as decide:
        reading = read_series(request)
        plan = reading.plan
        plain = Forecaster(reading.panel, plan.outlook, plan.columns.totals)
        backtest = Backtest.of(plain, reading.layout, plan.metric, request.options.seed)
        rival = Rival.of(request, reading, backtest.test)
        decide(summary := wording.describe_series(plan, len(plain.panel)))
    with lab.stage("effects") as decide:
        outside = effects.choose(lab, plain, backtest, plan)
        decide(wording.describe_effects(outside))
    with lab.stage("backtest") as decide:
        search = backtest_methods(lab, plain, backtest, outside)
        decide(wording.describe_backtests(len(search.tried), len(backtest.layout.choice)))
    with lab.stage("blend") as decide:
        choice = blending.choose(backtest.choice, search.forecasts(0), search.by, lab.options.seed)
        outside = replace(outside, proposals=(), used=()) if choice.reason else outside
        decide(wording.describe_weights(choice.weights))
    with lab.stage("refit") as decide:
        by = effects.estimate(outside.proposals, plain, plain.history)
        members, values = refit(lab, by, search, choice.weights)
        choice = _as_served(choice, members, search)
        decide(f"{wording.plural(len(members), 'method')} on all the history")
    with lab.stage("test") as decide:
        test = examine(search, backtest, choice.weights, plan)
        decide(wording.against_naive(test.judgement) if test.judgement else "skipped: too short")
    forecasts = Forecasts.of(values, by, plan, test.intervals)
    model = Model(plan, by.panel, members, tuple(by.drivers), test.intervals, forecasts)
    verdicts = wording.verdicts(choice, test.judgement, plan, backtest.layout.steps)
    return ForecastResult(
        blob=write_blob(_without_unused_columns(model, outside)),
        backtest=test.file,
        score=test.score,
        rows=reading.rows,
        fallback=choice.reason == _FALLBACK,
        summary=summary,
        features=tuple(wording.features(request, outside)),
        findings=(*verdicts, *reading.findings, *wording.skipped(search.skipped, outside.untried)),
        stages=tuple(lab.stages),
        trials=tuple(lab.trials),
        leaderboard=tuple(wording.leaderboard(test.judgement, choice.weights, search.tried)),
        contest=rival.against(test.forecasts) if rival else None,
    )


def _as_served(
    choice: blending.Choice, members: Sequence[Member], search: Search
) -> blending.Choice:
    weights = {member.method: member.weight for member in members}
    if set(weights) <= set(BASELINES) and (not choice.reason or search.is_cut_short):
        return blending.Choice(weights, _FALLBACK)
    return replace(choice, weights=weights)


def _without_unused_columns(model: Model, outside: effects.Effects) -> Model:
    """Newer history then needs only the known columns that help."""
    known = tuple(each for each in model.plan.columns.known if each.column.name in outside.used)
    sources = [at for each in model.drivers if each.kind == "known" for at in each.sources]
    plan = replace(model.plan, columns=replace(model.plan.columns, known=known))
    return replace(
        model,
        plan=plan,
        panel=replace(model.panel, known=model.panel.known[sources]),
        drivers=tuple(
            replace(each, sources=np.arange(len(sources))) if each.kind == "known" else each
            for each in model.drivers
        ),
    )
