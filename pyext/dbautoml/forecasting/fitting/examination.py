"""Scores the served blend on the test window, and sizes its band."""

from collections.abc import Mapping
from dataclasses import dataclass

from dbautoml.analysis.report.forecast_facts import SERVED, Judgement, write_backtest
from dbautoml.forecasting.fitting import judging
from dbautoml.forecasting.fitting.backtest import Backtest
from dbautoml.forecasting.fitting.calibration import Misses, calibrate, volatility_lag
from dbautoml.forecasting.fitting.search import Search
from dbautoml.forecasting.intervals import Intervals
from dbautoml.forecasting.model import Plan
from dbautoml.records import Score
from dbautoml.scoring.model import Floats


@dataclass(frozen=True)
class Examination:
    score: Score
    judgement: Judgement | None
    file: bytes | None
    intervals: Intervals
    forecasts: Floats  # of the served blend


def examine(
    search: Search, backtest: Backtest, weights: Mapping[str, float], plan: Plan
) -> Examination:
    by, window = search.by, backtest.test
    served = [
        by.blended([search.forecasts(at)[m] for m in weights], list(weights.values()), each.rows)
        for at, each in enumerate((backtest.choice, window))
    ]
    lag = volatility_lag(backtest.choice, by.outlook.season)
    earlier = Misses.of(backtest.choice, served[0], by, lag)
    intervals = calibrate(earlier, Misses.of(window, served[1], by, lag), by, lag)
    forecasts = {SERVED: served[1], **search.forecasts(1)}
    score = judging.score(window, forecasts, plan.metric)
    if score.value is None:
        return Examination(score, None, None, intervals, served[1])
    seconds = {
        m: t.fit_seconds + t.forecast_seconds * len(backtest.series)
        for m, t in search.tried.items()
    }
    seconds[SERVED] = sum(seconds[method] for method in weights)
    # The band that is measured here has not seen these errors. The one that is served has.
    shown = judging.tested(window, forecasts, calibrate(*earlier.halves(), by, lag), by, plan)
    judgement = judging.judge(window, forecasts, seconds, shown)
    return Examination(score, judgement, write_backtest(judgement, shown), intervals, served[1])
