"""Weighs the methods on the choice window, and serves a naive forecast unless they beat it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from dbautoml.forecasting.fitting.backtest import Window
from dbautoml.forecasting.fitting.significance import is_no_random_walk, p_of_gain
from dbautoml.forecasting.forecaster import Forecaster
from dbautoml.forecasting.history import Integers, row_means
from dbautoml.forecasting.methods import BASELINES, METHODS, Shared
from dbautoml.scoring.model import Floats

_BAGS, _PICKS, _METHOD_SHARE = 32, 8, 0.5
_MOST_CELLS, _MOST_SERIES_TO_TEST = 25_000, 500
_LEAST_WEIGHT = 0.03
_PRIOR_SHARE, _NEARLY, _SHARED_FAVOUR = 0.67, 0.07, 4
# What it takes to be preferred to the last value.
_LEAST_GAIN, _PLAIN_GAIN, _CHANCE = 0.01, 0.6, 0.01
# A series whose errors dwarf its own history would otherwise decide for all.
_LARGEST_ERROR = 8


@dataclass(frozen=True)
class Choice:
    weights: Mapping[str, float]
    # Why only a baseline is served, if so.
    reason: str | None = None


def choose(window: Window, forecasts: Mapping[str, Floats], by: Forecaster, seed: int) -> Choice:
    if not len(window.judged):
        return Choice({"naive": 1.0}, "the history is too short to test anything on")
    emphasis = row_emphasis(window, by) * _restraint(window, forecasts)

    last, has_pattern = forecasts["naive"], _has_pattern(window, by)

    def loss(forecast: Floats) -> float:
        return float(window.row_losses(forecast) @ emphasis[window.judged])

    def beats(better: Floats, worse: Floats) -> bool:
        if loss(better) >= (1 - _LEAST_GAIN) * loss(worse):
            return False
        if loss(better) < (1 - _PLAIN_GAIN) * loss(worse) or (has_pattern and worse is last):
            return True
        # A single step has many independent errors, and so shows a small skill soonest.
        steps = {1: _CHANCE, window.actual.shape[1]: _CHANCE / 10}
        return any(p_of_gain(window, better, worse, n) < chance for n, chance in steps.items())

    baseline = _baseline(forecasts, loss, beats)
    if set(forecasts) <= set(BASELINES):
        return Choice({baseline: 1.0}, "no other method was backtested")
    prior = _prior({method: loss(each) for method, each in forecasts.items()}, len(by.panel))
    weights, unseen = _bagged(window, forecasts, emphasis, prior, np.random.default_rng(seed))
    plain = forecasts["zero" if baseline == "zero" else "naive"]
    if beats(unseen, plain) and loss(unseen) < loss(forecasts[baseline]):
        return Choice(weights)
    return Choice({baseline: 1.0}, "nothing beat it in the backtests by more than chance")


def _baseline(
    forecasts: Mapping[str, Floats],
    loss: Callable[[Floats], float],
    beats: Callable[[Floats, Floats], bool],
) -> str:
    last = forecasts["naive"]
    chosen = "zero" if "zero" in forecasts and loss(forecasts["zero"]) < loss(last) else "naive"
    if (seasonal := forecasts.get("seasonal_naive")) is None:
        return chosen
    return "seasonal_naive" if beats(seasonal, forecasts[chosen]) else chosen


def _has_pattern(window: Window, by: Forecaster) -> bool:
    """A few short backtests prove little, but the whole history before them may prove enough."""
    latest = window.rows.take(window.back == window.back.min()).take(slice(_MOST_SERIES_TO_TEST))
    found = [is_no_random_walk(block, by.outlook.season) for _, block in latest.blocks()]
    return bool(found) and bool(np.concatenate(found).mean() >= 0.5)


def row_emphasis(window: Window, by: Forecaster) -> Floats:
    """A row cut to a stub of its series says little about forecasts from the whole."""
    return np.asarray((window.rows.lengths / by.history.lengths[window.rows.series]) ** 2)


def _restraint(window: Window, forecasts: Mapping[str, Floats]) -> Floats:
    typical = np.median([row_means(window.errors(each)) for each in forecasts.values()], axis=0)
    largest = _LARGEST_ERROR ** (1 + window.squared) * max(float(np.median(typical)), 1)
    return np.asarray(largest / np.maximum(typical, largest))


def _prior(losses: Mapping[str, float], series: int) -> Floats:
    """Nearly equal weights for all that are nearly as good as the best.

    A window is one stretch of time, whose luck a fitted blend follows. And of many series, the
    shared models gain most from the later history that the final fit adds.
    """
    values = np.array(list(losses.values()))
    weights = np.exp(-(values / max(values.min(), 1e-12) - 1).clip(0) / _NEARLY)
    favour = 1 + (_SHARED_FAVOUR - 1) * min(series / 200, 1)
    weights *= [favour if isinstance(METHODS[method], Shared) else 1 for method in losses]
    return np.asarray(weights / weights.sum())


def _clusters(window: Window) -> Integers:
    """Rows whose errors go together: a series, or with few series a stretch of time."""
    series = np.unique(window.rows.series, return_inverse=True)[1]
    if series.max() >= 20:
        return series
    origins = np.unique(window.back, return_inverse=True)[1]
    return np.asarray(origins * 6 // (origins.max() + 1))


def _bagged(
    window: Window,
    forecasts: Mapping[str, Floats],
    emphasis: Floats,
    prior: Floats,
    generator: np.random.Generator,
) -> tuple[dict[str, float], Floats]:
    """The mean of greedy blends, each of half the methods on half the rows (after Caruana).

    It also gives a blend for each row from the bags that did not hold it.
    """
    steps = window.actual.shape[1]
    stacked = np.stack([forecast[:, :steps] for forecast in forecasts.values()])
    rows, columns = np.nonzero(~np.isnan(window.actual))
    misses = ((stacked - window.actual) / window.scales[:, None])[:, rows, columns]
    # Each step counts equally, though the window holds fewer of the later ones.
    weights = emphasis[rows] / np.sqrt(np.bincount(columns))[columns]
    clusters = _clusters(window)
    bags, absent = np.empty((_BAGS, len(stacked))), np.empty((_BAGS, clusters.max() + 1), np.bool_)
    for bag in range(_BAGS):
        halves = generator.permutation(absent.shape[1]) % 2 == 0
        absent[bag] = ~absent[bag - 1] if bag % 2 else halves
        cells = np.flatnonzero(~absent[bag, clusters[rows]])
        cells = generator.permutation(cells if len(cells) else len(rows))[:_MOST_CELLS]
        bags[bag] = _greedy(misses[:, cells], weights[cells], window.squared, generator)
    bags = (1 - _PRIOR_SHARE) * bags + _PRIOR_SHARE * prior
    unseen_weights = (absent.T @ bags / absent.sum(axis=0)[:, None])[clusters]
    unseen = np.einsum("rm,mrs->rs", unseen_weights, stacked)
    mean = bags.mean(axis=0)
    mean[mean < _LEAST_WEIGHT] = 0
    shares = zip(forecasts, (mean / mean.sum()).tolist(), strict=True)
    return {method: share for method, share in shares if share}, unseen


def _greedy(
    misses: Floats, weights: Floats, squared: bool, generator: np.random.Generator
) -> Floats:
    def losses(blends: Floats) -> Floats:
        return np.asarray((blends**2 if squared else np.abs(blends)) @ weights)

    alone = losses(misses)
    offered = generator.random(len(misses)) < _METHOD_SHARE
    # A bag must not be left with only what is far worse than the best.
    if alone[offered].min(initial=np.inf) > 1.15 * alone.min():
        offered[alone.argmin()] = True
    positions, picks, total = np.flatnonzero(offered), np.zeros(len(misses)), np.zeros(len(weights))
    candidates = misses[positions]
    for _ in range(_PICKS):
        best = losses(total + candidates).argmin()
        total += candidates[best]
        picks[positions[best]] += 1 / _PICKS
    return picks
