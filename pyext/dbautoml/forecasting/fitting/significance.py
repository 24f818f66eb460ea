"""Whether one forecast is better than another by more than chance."""

import numpy as np
from scipy import stats

from dbautoml.forecasting.fitting.backtest import Window
from dbautoml.forecasting.history import Integers, Mask, lengths_of, row_means
from dbautoml.scoring.model import Floats

FEWEST_SERIES = 5
_FEWEST_ORIGINS = 3


def diebold_mariano(gains: Floats, overlap: int) -> float:
    """The one-sided p-value that gains in order of time are above zero.

    Forecasts that share `overlap` origins have related errors. The variance has Bartlett's
    weights, and the statistic the correction of Harvey, Leybourne and Newbold.
    """
    count = len(gains)
    if count < _FEWEST_ORIGINS or not gains.any():
        return 1.0
    overlap, centred = max(1, min(overlap, count // 2)), gains - gains.mean()
    covariances = np.correlate(centred, centred, "full")[count - 1 :][:overlap] / count
    variance = 2 * covariances @ (1 - np.arange(overlap) / overlap) - covariances[0]
    correction = (count + 1 - 2 * overlap + overlap * (overlap - 1) / count) / count
    error = np.sqrt(max(variance, covariances[0], 1e-300) / count / correction)
    return float(stats.t.sf(gains.mean() / error, count - 1))


def _means_by(groups: Integers, values: Floats) -> Floats:
    positions = np.unique(groups, return_inverse=True)[1]
    return np.bincount(positions, values) / np.bincount(positions)


def over_time(window: Window, rows: Integers, gains: Floats, steps: int) -> float:
    """Of the gains on these rows, averaged over the series at each origin."""
    origins = np.unique(window.back[rows])
    spacing = np.ptp(origins) / (len(origins) - 1) if len(origins) > 1 else 1
    return diebold_mariano(_means_by(window.back[rows], gains), int(np.ceil(steps / spacing)))


def p_of_gain(window: Window, better: Floats, worse: Floats, steps: int) -> float:
    """Over the first steps. It must hold across series and across time, where each can tell."""
    differences = (window.errors(worse) - window.errors(better))[:, :steps]
    rows = np.flatnonzero(~np.isnan(differences).all(axis=1))
    if not len(rows):
        return 1.0
    gains = np.nanmean(differences[rows], axis=1)
    by_series = _means_by(window.rows.series[rows], gains)
    if len(by_series) < FEWEST_SERIES:
        return over_time(window, rows, gains, steps)
    across = diebold_mariano(by_series, 1)
    has_many_origins = len(np.unique(window.back[rows])) >= 12
    return max(across, over_time(window, rows, gains, steps)) if has_many_origins else across


def is_no_random_walk(block: Floats, season: int) -> Mask:
    """Whether each row's changes drift, echo earlier ones, or pull it back to its mean.

    Each test is at about the 1% level or beyond. The last is Dickey and Fuller's.
    """

    def z_of_mean(terms: Floats) -> Floats:
        spread = np.sqrt(row_means((terms - row_means(terms)[:, None]) ** 2))
        spread += 1e-9 * np.abs(row_means(terms)) + 1e-300
        return np.asarray(row_means(terms) / spread * np.sqrt(np.maximum(lengths_of(terms) - 3, 0)))

    changes = np.diff(block)
    centred = changes - row_means(changes)[:, None]
    found = np.abs(z_of_mean(changes)) > 3
    for lag in {1, max(season // 2, 1), season}:
        found |= np.abs(z_of_mean(centred[:, lag:] * centred[:, :-lag])) > (2.5 if lag == 1 else 3)
    levels = block[:, :-1] - row_means(block[:, :-1])[:, None]
    variances = row_means(levels**2) * row_means(centred**2) + 1e-300
    pull = row_means(levels * centred) / np.sqrt(variances)
    return found | (pull * np.sqrt(lengths_of(changes) / np.maximum(1 - pull**2, 1e-9)) < -3.5)


def mean_ranks(losses: Floats) -> Floats:
    """Of (blocks, methods), where 1 is the best."""
    return np.asarray(stats.rankdata(losses, axis=1).mean(axis=0))


def friedman(losses: Floats) -> float:
    """The p-value that the methods all rank alike."""
    if not np.ptp(losses, axis=1).any():
        return 1.0
    if losses.shape[1] == 2:  # For two methods it comes down to the sign test.
        gains = losses[:, 1] - losses[:, 0]
        return float(stats.binomtest(int((gains > 0).sum()), np.count_nonzero(gains)).pvalue)
    return float(stats.friedmanchisquare(*losses.T).pvalue)


def _rank_error(blocks: int, methods: int) -> float:
    return float(np.sqrt(methods * (methods + 1) / (12 * blocks)))


def critical_difference(blocks: int, methods: int) -> float:
    """Nemenyi's: mean ranks nearer than this do not differ at the 5% level."""
    return float(stats.studentized_range.ppf(0.95, methods, np.inf)) * _rank_error(blocks, methods)


def nemenyi(rank_gap: float, blocks: int, methods: int) -> float:
    return float(
        stats.studentized_range.sf(abs(rank_gap) / _rank_error(blocks, methods), methods, np.inf)
    )
