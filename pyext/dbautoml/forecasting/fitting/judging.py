"""Measures every method on the test window, which has steered no choice."""

from collections.abc import Mapping

import numpy as np
from scipy import stats

from dbautoml.analysis.report.forecast_facts import SERVED, Judgement, Standing, Tested
from dbautoml.forecasting.fitting import significance
from dbautoml.forecasting.fitting.backtest import Window
from dbautoml.forecasting.forecaster import Forecaster, floors
from dbautoml.forecasting.history import row_means
from dbautoml.forecasting.intervals import Intervals, band
from dbautoml.forecasting.methods import BASELINES
from dbautoml.forecasting.model import Plan
from dbautoml.records import Score
from dbautoml.scoring.model import Floats


def tested(
    window: Window,
    forecasts: Mapping[str, Floats],
    intervals: Intervals,
    by: Forecaster,
    plan: Plan,
) -> Tested:
    rows, steps = window.rows, window.actual.shape[1]
    served, widths = forecasts[SERVED][:, :steps], intervals.widths(plan.level)[:steps]
    low, high = band(served, intervals.spreads(rows), floors(rows), widths)
    periods, shifts = rows.origin[:, None] + np.arange(steps), by.panel.shifts[rows.series, None]
    timestamps = plan.grid.calendar.timestamps(periods, shifts)
    numbers = (window.actual, served, low, high, forecasts["naive"][:, :steps])
    kept = window.judged
    return Tested(rows.series[kept], timestamps[kept], *(each[kept] for each in numbers))


def judge(
    window: Window, forecasts: Mapping[str, Floats], seconds: Mapping[str, float], shown: Tested
) -> Judgement:
    by_series = len(np.unique(shown.series)) >= significance.FEWEST_SERIES
    measure = window.series_losses if by_series else window.row_losses
    # Rounded, so that forecasts which differ only in their last bits tie.
    losses = np.column_stack([measure(each) for each in forecasts.values()]).round(9)
    ranks = dict(zip(forecasts, significance.mean_ranks(losses).tolist(), strict=True))
    gains = dict(
        zip(forecasts, (losses[:, [list(forecasts).index("naive")]] - losses).T, strict=True)
    )
    standings = [
        Standing(
            method=method,
            score=window.score(forecasts[method]) or 0.0,
            mean_rank=ranks[method],
            wins=int((gains[method] > 0).sum()),
            losses=int((gains[method] < 0).sum()),
            seconds=seconds[method],
        )
        for method in forecasts
    ]
    if by_series:
        pair = significance.nemenyi(ranks[SERVED] - ranks["naive"], *losses.shape)
        p_value = max(significance.friedman(losses), pair)
    else:
        side = np.sign(gains[SERVED].sum())
        one_sided = significance.over_time(
            window, window.judged, side * gains[SERVED], shown.actual.shape[1]
        )
        p_value = min(2 * one_sided, 1)
    seen = ~np.isnan(shown.actual)
    slack = 1e-9 * np.abs(shown.actual)
    covered = (shown.low - slack <= shown.actual) & (shown.actual <= shown.high + slack)
    return Judgement(
        standings=sorted(standings, key=lambda each: (each.score, each.method != SERVED)),
        unit="series" if by_series else "forecasts",
        units=len(losses),
        critical_difference=significance.critical_difference(*losses.shape),
        test="Friedman with Nemenyi" if by_series else "Diebold-Mariano",
        p_value=p_value,
        coverage=float(covered[seen].mean()),
        by_step={
            method: (row_means(window.errors(each).T) ** (0.5 if window.squared else 1)).tolist()
            for method, each in forecasts.items()
            if method in (SERVED, *BASELINES)
        },
    )


def score(window: Window, forecasts: Mapping[str, Floats], metric: str) -> Score:
    """The interval is over series, or with few of them over stretches that do not overlap."""
    value = window.score(forecasts[SERVED])
    if value is None:
        return Score(metric, None, None, None, None)
    losses = window.series_losses(forecasts[SERVED])
    count = float(len(losses))
    if count < significance.FEWEST_SERIES:
        losses = window.row_losses(forecasts[SERVED]) ** (0.5 if window.squared else 1)
        count = min(len(losses), count * (1 + np.ptp(window.back) / window.actual.shape[1]))
    baseline = window.score(forecasts["naive"])
    if count < 3:
        return Score(metric, value, None, None, baseline)
    margin = float(stats.t.ppf(0.975, count - 1) * losses.std(ddof=1) / np.sqrt(count))
    return Score(metric, value, max(value - margin, 0), value + margin, baseline)
