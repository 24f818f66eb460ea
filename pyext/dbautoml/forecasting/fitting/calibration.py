"""Sizes the band from backtest errors, as split conformal prediction does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from dbautoml.forecasting.fitting.backtest import Window
from dbautoml.forecasting.fitting.blending import row_emphasis
from dbautoml.forecasting.forecaster import Forecaster
from dbautoml.forecasting.history import Integers, Mask, lengths_of, row_means
from dbautoml.forecasting.intervals import LEVELS, Intervals, volatility
from dbautoml.scoring.model import Floats

# The band grows as the step to this power, unless the errors say otherwise.
_USUAL_POWER = 0.4
# How many separate stretches of errors it takes to outweigh that, and to trust each step's own.
_POWER_EVIDENCE, _STEP_EVIDENCE = 4, 200


@dataclass(frozen=True, eq=False)
class Misses:
    """Absolute errors in volatilities, as (rows, steps), with NaN where there is none."""

    sizes: Floats
    series: Integers
    back: Integers
    weights: Floats

    @classmethod
    def of(cls, window: Window, forecasts: Floats, by: Forecaster, lag: int) -> "Misses":
        errors = np.abs(forecasts[:, : window.actual.shape[1]] - window.actual)
        moves = volatility(window.rows, lag)[:, None]
        sizes = errors / np.where(moves > 0, moves, np.nan)
        every = cls(sizes, window.rows.series, window.back, row_emphasis(window, by))
        return every.where(lengths_of(sizes) > 0)

    def where(self, kept: Mask) -> "Misses":
        return Misses(self.sizes[kept], self.series[kept], self.back[kept], self.weights[kept])

    def halves(self) -> tuple["Misses", "Misses"]:
        early = self.back > np.median(self.back if len(self.back) else 0)
        return self.where(early), self.where(~early)

    @property
    def stretches(self) -> float:
        """Roughly how many horizons' worth of errors do not overlap."""
        if not len(self.back):
            return 0.0
        per_series = min(len(np.unique(self.back)), 1 + np.ptp(self.back) / self.sizes.shape[1])
        return float(len(np.unique(self.series)) * per_series)


def _joined(parts: Sequence[Misses]) -> Misses:
    arrays = ([part.sizes, part.series, part.back, part.weights] for part in parts)
    return Misses(*map(np.concatenate, zip(*arrays, strict=True)))


def volatility_lag(earliest: Window, season: int) -> int:
    """A season, unless the backtests would have to measure by another yardstick than the future."""
    lengths = earliest.rows.lengths
    return season if len(lengths) and np.quantile(lengths, 0.25) >= 1.5 * season + 3 else 1


def calibrate(earlier: Misses, later: Misses, by: Forecaster, lag: int) -> Intervals:
    count, horizon, both = len(by.panel), by.outlook.horizon, _joined([earlier, later])
    if np.count_nonzero(~np.isnan(both.sizes)) < 4:
        widths = 1.6 * stats.t.ppf((1 + LEVELS) / 2, 4)
        return Intervals(lag, np.ones(count), np.sqrt(np.arange(horizon) + 1.0), widths)
    growth = _growth(both, horizon)
    earlier, later, both = (
        replace(part, sizes=part.sizes / growth[: part.sizes.shape[1]])
        for part in (earlier, later, both)
    )
    first, second = _departures(earlier, count), _departures(later, count)
    trust = _trust(first, second)
    # Each part is sized by what the other says of a series, as the future will be by both.
    sized = _joined(
        [
            replace(
                part, sizes=part.sizes / np.exp(trust * np.nan_to_num(other[part.series, None]))
            )
            for part, other in ((earlier, second), (later, first))
        ]
    )
    factors = np.exp(trust * np.nan_to_num(_departures(both, count)))
    return Intervals(lag, factors, growth, _quantiles(sized))


def _growth(misses: Misses, horizon: int) -> Floats:
    """A power of the step, and with plenty of errors each step's own departure from it."""
    capped = np.minimum(misses.sizes, np.nanquantile(misses.sizes, 0.98))
    weights = ~np.isnan(capped) * misses.weights[:, None]
    totals = weights.sum(axis=0)
    means = (np.nan_to_num(capped) * weights).sum(axis=0) / np.maximum(totals, 1e-300)
    seen, steps = np.flatnonzero(means > 0), np.log(np.arange(horizon) + 1.0)
    if len(seen) < 2:
        return np.asarray(np.exp(_USUAL_POWER * steps))
    slope, start = np.polyfit(steps[seen], np.log(means[seen]), 1, w=np.sqrt(totals[seen]))
    evidence = misses.stretches
    power = _USUAL_POWER + (slope - _USUAL_POWER) * evidence / (evidence + _POWER_EVIDENCE)
    own = np.log(means[seen]) - start - slope * steps[seen]
    departures = np.interp(np.arange(horizon), seen, own) * evidence / (evidence + _STEP_EVIDENCE)
    return np.asarray(np.exp(np.clip(power, 0, 1.2) * steps + departures))


def _departures(misses: Misses, count: int) -> Floats:
    """The logarithm of each series' mean miss over the usual one; NaN where it has none."""
    if not len(misses.series):
        return np.full(count, np.nan)
    totals = np.bincount(misses.series, misses.weights * row_means(misses.sizes), count)
    weights = np.bincount(misses.series, misses.weights, count)
    logs = np.log(totals / np.where(weights > 0, weights, np.nan) + 0.02)
    return np.asarray(np.clip(logs - np.nanmedian(logs), -3, 3))


def _trust(first: Floats, second: Floats) -> float:
    """How much of a series' departure lasts. None is trusted where most series were not tried."""
    both = ~np.isnan(first + second)
    if both.mean() < 0.5:
        return 0.0
    lasting, variance = first[both] @ second[both], (first[both] ** 2 + second[both] ** 2).sum() / 2
    return float(np.clip((lasting + 0.5) / (variance + 1), 0, 1))


def _quantiles(misses: Misses) -> Floats:
    """With few errors, these lean on the shape of Student's t, whose tails the errors lack."""
    seen = ~np.isnan(misses.sizes)
    sizes, weights = misses.sizes[seen], (seen * misses.weights[:, None])[seen]
    empirical = np.quantile(sizes, LEVELS, weights=weights, method="inverted_cdf")
    evidence = misses.stretches * min(misses.sizes.shape[1], 2)
    deviation = 1.25 * np.average(sizes, weights=weights) * (1 + 0.5 / evidence)
    assumed = deviation * stats.t.ppf((1 + LEVELS) / 2, max(evidence, 3))
    beyond = evidence * (1 - LEVELS)
    return np.maximum.accumulate(assumed + (empirical - assumed) * beyond / (beyond + 4))
