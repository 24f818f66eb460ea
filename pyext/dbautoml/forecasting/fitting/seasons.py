"""Which cycles the series have: those of the calendar that show, or else one that stands out."""

import numpy as np
from scipy.special import fdtrc

from dbautoml.forecasting.history import History, Mask, fit_lines, lengths_of
from dbautoml.forecasting.seasonality import find_pattern, is_positive
from dbautoml.scoring.model import Floats

_MOST_ROWS = 300
_LONGEST_UNUSUAL = 400
_CHANCE, _CHANCE_AMONG_MANY = 0.01, 1e-5


def find_seasons(history: History, usual: tuple[int, ...]) -> tuple[int, ...]:
    sample = history.take(slice(None, None, len(history) // _MOST_ROWS + 1))
    block = sample.window(int(sample.lengths.max()))
    typical = float(np.median(np.repeat(sample.lengths, sample.lengths)))
    found: list[int] = []
    for season in usual:
        # Where there are too few cycles to tell, the backtests will.
        is_early = not found and season + 2 <= typical < 4 * season
        if is_early or (typical >= 2 * season and _shows(block, season, _CHANCE, 0.0)):
            found.append(season)
            block = find_pattern(block, season, is_positive(block), 1.0).removed_from(block)
    if found:
        return tuple(found)
    peak = _peak(block, min(_LONGEST_UNUSUAL, int(typical / 3)))
    return (peak,) if peak and _shows(block, peak, _CHANCE_AMONG_MANY, 0.3) else ()


def _shows(block: Floats, season: int, chance: float, least_share: float) -> bool:
    """Whether more rows pass an F test of their phases' means than chance would let."""
    passes = _passes(block[lengths_of(block) >= 2 * season], season, chance)
    by_chance = 2 * chance + 3 * (chance / max(len(passes), 1)) ** 0.5
    return len(passes) > 0 and float(passes.mean()) > max(by_chance, least_share)


def _passes(block: Floats, season: int, chance: float) -> Mask:
    strength = find_pattern(block, season, np.zeros(len(block), np.bool_), 1.0).strength
    ratio = 1 / np.maximum(1 - strength, 1e-12)
    # A wandering level makes neighbouring phases alike, so that few of them count.
    return np.asarray(fdtrc(min(season - 1, 5), lengths_of(block) - season, ratio) < chance)


def _peak(block: Floats, longest: int) -> int:
    """The lag at which the detrended rows are most like themselves again, or 0."""
    if longest < 2:
        return 0
    start, slope = fit_lines(block)
    rest = np.nan_to_num(block - start[:, None] - slope[:, None] * np.arange(block.shape[1]))
    spectrum = np.abs(np.fft.rfft(rest, 2 * block.shape[1])) ** 2
    sums = np.fft.irfft(spectrum)[:, : longest + 1]
    likeness = (sums / np.maximum(sums[:, :1], 1e-300)).mean(axis=0)
    rise = likeness - np.minimum.accumulate(likeness)
    return int(rise.argmax()) if rise.max() > 0.3 else 0
