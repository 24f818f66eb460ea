"""Estimates outside effects, and keeps those that the choice window shows to help."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from dbautoml.forecasting.drivers import Driver, Kind
from dbautoml.forecasting.fitting.backtest import Backtest
from dbautoml.forecasting.fitting.lab import Lab, Task
from dbautoml.forecasting.fitting.significance import p_of_gain
from dbautoml.forecasting.forecaster import Forecaster
from dbautoml.forecasting.history import History, Integers, row_means
from dbautoml.forecasting.model import Plan
from dbautoml.forecasting.periods import DAY
from dbautoml.forecasting.seasonality import adjust, is_positive, trend_of
from dbautoml.scoring.model import Floats

_LEAST_GAIN, _CHANCE = 0.01, 0.1
# A series' slope is drawn towards that of all series as if by so many periods.
_PRIOR_PERIODS = {"known": 10, "yearly": 60, "leader": 0}
_MOST_SERIES_TO_PAIR, _LONGEST_LEAD, _PERIODS_TO_PAIR = 500, 12, 512
_SHARE_OF_TIME = 0.3


@dataclass(frozen=True, eq=False)
class Proposal:
    kind: Kind
    sources: Integers
    multiplies: bool


def estimate(proposals: Sequence[Proposal], plain: Forecaster, history: History) -> Forecaster:
    """Each effect is estimated on what the ones before it leave."""
    by = plain
    for proposal in proposals:
        by = by.driven_by([*by.drivers, _estimate(proposal, by, by.adjusted(history))])
    return by


def _estimate(proposal: Proposal, by: Forecaster, history: History) -> Driver:
    count, nothing = len(history), np.empty(0)
    blank = Driver(proposal.kind, proposal.sources, nothing, nothing, np.zeros(count, np.int64))
    inputs = blank.inputs(by.panel, by.history.values, by.outlook)
    centres, moments = np.zeros((2, count, len(inputs)))
    grams, units = np.zeros((count, len(inputs), len(inputs))), np.ones(count)
    for rows, block in history.blocks(2048):
        own, width = history.take(rows), block.shape[1]
        given = np.stack([replace(own, values=each).window(width) for each in inputs])
        centres[rows] = row_means(given).T
        logged = (is_positive(block) & proposal.multiplies)[:, None]
        blank.multiplies[rows] = logged[:, 0]
        units[rows] = np.where(logged[:, 0], 1, np.maximum(row_means(np.abs(block)), 1e-100))
        y = np.where(logged, np.log(np.where(logged, block, 1)), block / units[rows, None])
        x = np.nan_to_num(given - centres[rows].T[..., None]) + 0 * block
        seen = ~np.isnan(replace(own, values=by.panel.values).window(width))
        rough = np.stack([_rough(each, proposal.kind, by) * seen for each in (y, *x)])
        y, x = rough[0], rough[1:]
        grams[rows], moments[rows] = np.einsum("irt,jrt->rij", x, x), np.einsum("irt,rt->ri", x, y)
    slopes = _shrunk_slopes(grams, moments, history.lengths, _PRIOR_PERIODS[proposal.kind])
    return replace(blank, centres=centres, slopes=slopes * units[:, None])


def _rough(block: Floats, kind: Kind, by: Forecaster) -> Floats:
    """Without the level and the season, which the methods will model. It is linear in `block`."""
    season = by.outlook.season
    rest = block - trend_of(block, 364 if kind == "yearly" else max(2 * season, 8))
    padded = np.pad(rest, [(0, 0), (0, -rest.shape[1] % season)], constant_values=np.nan)
    phases = row_means(padded.reshape(len(block), -1, season).transpose(0, 2, 1))
    return np.nan_to_num(rest - phases[:, np.arange(rest.shape[1]) % season])


def _shrunk_slopes(grams: Floats, moments: Floats, lengths: Integers, prior: int) -> Floats:
    variances = np.einsum("rii->ri", grams) / lengths[:, None]
    usual = np.maximum(variances.mean(axis=0), 1e-100)
    pooled = np.linalg.solve(grams.sum(axis=0) + np.diag(usual), moments.sum(axis=0))
    pull = prior * np.where(variances > 1e-9 * usual, variances, usual) + 1e-6 * variances + 1e-100
    ridge = grams + pull[:, None] * np.eye(len(usual))
    slopes = np.linalg.solve(ridge, (moments + pull * pooled)[..., None])[..., 0]
    return np.asarray(slopes * (variances > 0))


@dataclass(frozen=True)
class Effects:
    proposals: tuple[Proposal, ...]
    # The share of the error that each column, or each other kind of effect, took away.
    gains: dict[str, float]
    used: tuple[str, ...]
    untried: tuple[str, ...]  # known columns


YEARLY, LEADERS = "the time of year", "other series"


def choose(lab: Lab, plain: Forecaster, backtest: Backtest, plan: Plan) -> Effects:
    """Adds one at a time, as long as it lowers the error of a quick smoother."""
    history, window = backtest.layout.for_fitting(plain.history), backtest.choice
    kept: list[Proposal] = []
    gains: dict[str, float] = {}
    used: list[str] = []
    tried_with: dict[str, int] = {}
    current: Floats | None = None
    stop_at = max((1 - _SHARE_OF_TIME) * lab.clock.left(), 0)

    def forecast(proposals: Sequence[Proposal]) -> Floats:
        by = estimate(proposals, plain, history)
        task = Task("effects", by, history, backtest.series, (window.rows,))
        return lab.run_here("theta", task).forecasts[0]

    for name, propose in _offers(plain, history, plan) if len(window.judged) else ():
        if lab.is_stopping or lab.clock.left() < stop_at:
            break
        if name in used or tried_with.get(name) == len(used):
            continue
        tried_with[name] = len(used)
        current = forecast([]) if current is None else current
        tried = [(forecast(each), each) for each in propose(kept)]
        better, proposals = min(tried, key=lambda each: window.score(each[0]) or 0)
        gains[name] = 1 - (window.score(better) or 0) / max(window.score(current) or 0, 1e-12)
        p_value = p_of_gain(window, better, current, backtest.layout.steps)
        if gains[name] > _LEAST_GAIN and p_value < _CHANCE:
            kept, current = proposals, better
            used.append(name)
    untried = (each.column.name for each in plan.columns.known if each.column.name not in gains)
    return Effects(tuple(kept), gains, tuple(used), tuple(untried))


_Offer = Callable[[list[Proposal]], list[list[Proposal]]]


def _offers(plain: Forecaster, history: History, plan: Plan) -> Iterator[tuple[str, _Offer]]:
    """Each with the ways to add it to what is kept. Known columns are estimated together."""

    def also(kind: Kind, sources: Integers, forms: tuple[bool, ...]) -> _Offer:
        def propose(kept: list[Proposal]) -> list[list[Proposal]]:
            joined = np.concatenate([*(p.sources for p in kept if p.kind == kind), sources])
            joined = np.sort(joined) if kind == "known" else joined
            others = [each for each in kept if each.kind != kind]
            return [[*others, Proposal(kind, joined, multiplies)] for multiplies in forms]

        return propose

    columns = plan.columns.known
    firsts = accumulate((known.width for known in columns), initial=0)
    # Twice, since a weak effect may show only once a strong one is out of the way.
    for known, first in 2 * list(zip(columns, firsts, strict=False)):
        yield known.column.name, also("known", first + np.arange(known.width), (False, True))
    calendar = plan.grid.calendar
    is_daily = calendar.step == DAY and plan.columns.time_code != "count"
    if is_daily and np.median(history.lengths) >= 60 * (len(calendar.slots) or 7):
        yield YEARLY, also("yearly", np.empty(0, np.int64), (False, True))
    if not plain.totals and (leaders := _leaders(plain, history)) is not None:
        yield LEADERS, also("leader", leaders, (False,))


def _leaders(plain: Forecaster, history: History) -> Integers | None:
    """For each series, the other whose changes best foretell its own, and by how many periods."""
    together = np.flatnonzero(history.origin == history.origin.max())
    width = min(int(np.median(history.lengths[together])), _PERIODS_TO_PAIR)
    if not 2 <= len(together) <= _MOST_SERIES_TO_PAIR or width < 30:
        return None
    changes = np.diff(adjust(history.take(together).window(width), plain.outlook.season)[0])
    changes = np.nan_to_num(changes - row_means(changes)[:, None])
    changes /= np.maximum(np.linalg.norm(changes, axis=1, keepdims=True), 1e-300)
    lags = np.arange(1, min(_LONGEST_LEAD, width // 4) + 1)
    likeness = np.abs(np.stack([changes[:, lag:] @ changes[:, :-lag].T for lag in lags], axis=1))
    # What a series' own past foretells as well is no news.
    own = np.einsum("rlr->rl", likeness)[..., None]
    news = (likeness - own).reshape(len(together), -1)
    is_clear = news.max(axis=1) > max(0.25, 4.5 / np.sqrt(width))
    lag, leader = np.divmod(news.argmax(axis=1), len(together))
    sources = np.tile([-1, 1], (len(history), 1))
    sources[together[is_clear]] = np.column_stack([together[leader], lags[lag]])[is_clear]
    return sources if is_clear.any() else None
