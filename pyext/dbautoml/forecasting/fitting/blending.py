"""Weighs the methods on the choice window, and serves a naive forecast unless they beat it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from dbautoml.forecasting.fitting.backtest import Window
from dbautoml.forecasting.fitting.significance import p_of_gain
from dbautoml.forecasting.forecaster import Forecaster
from dbautoml.forecasting.history import Integers, row_means
from dbautoml.forecasting.methods import BASELINES
from dbautoml.scoring.model import Floats

_BAGS, _PICKS, _METHOD_SHARE = 32, 8, 0.5
_MOST_CELLS = 25_000
_LEAST_WEIGHT = 0.03
# What it takes to be preferred to the last value.
_LEAST_GAIN, _CHANCE = 0.01, 0.025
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

    def loss(forecast: Floats) -> float:
        return float(window.row_losses(forecast) @ emphasis[window.judged])

    def beats(better: Floats, worse: Floats) -> bool:
        # A single step has many independent errors, and so shows a small skill soonest.
        steps = {1, window.actual.shape[1]}
        is_sure = min(p_of_gain(window, better, worse, each) for each in steps) < _CHANCE
        return is_sure and loss(better) < (1 - _LEAST_GAIN) * loss(worse)

    baseline = _baseline(forecasts, loss, beats)
    if set(forecasts) <= set(BASELINES):
        return Choice({baseline: 1.0}, "no other method was backtested")
    weights, unseen = _bagged(window, forecasts, emphasis, np.random.default_rng(seed))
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
    is_clear = beats(seasonal, forecasts[chosen]) or loss(seasonal) < 0.5 * loss(forecasts[chosen])
    return "seasonal_naive" if is_clear else chosen


def row_emphasis(window: Window, by: Forecaster) -> Floats:
    """A row cut to a stub of its series says little about forecasts from the whole."""
    return np.asarray((window.rows.lengths / by.history.lengths[window.rows.series]) ** 2)


def _restraint(window: Window, forecasts: Mapping[str, Floats]) -> Floats:
    typical = np.median([row_means(window.errors(each)) for each in forecasts.values()], axis=0)
    largest = _LARGEST_ERROR ** (1 + window.squared) * max(float(np.median(typical)), 1)
    return np.asarray(largest / np.maximum(typical, largest))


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
    generator: np.random.Generator,
) -> tuple[dict[str, float], Floats]:
    """The mean of greedy blends, each of half the methods on half the rows (after Caruana).

    That shrinks the weights towards equal ones. It also gives a blend for each row from the bags
    that did not hold it.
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
