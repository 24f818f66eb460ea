"""Seasonal patterns by classical decomposition, shrunk towards none where noise explains them."""

from dataclasses import dataclass

import numpy as np

from dbautoml.forecasting.history import Mask, lengths_of, row_means
from dbautoml.scoring.model import Floats

# A multiplicative pattern below this would blow noise up when it is divided out.
_LEAST_FACTOR = 0.05
# How much a cycle counts, against the one after it.
_MEMORY = 0.8


@dataclass(frozen=True)
class Pattern:
    """One cycle for each row of a block. Column c of the block has the phase `c % season`."""

    effects: Floats  # (rows, season): added, or as a share of the level
    multiplies: Mask
    strength: Floats  # the share of the pattern's variance that noise does not explain

    def over(self, first: int, count: int) -> Floats:
        return self.effects[:, np.arange(first, first + count) % self.effects.shape[1]]

    def removed_from(self, block: Floats) -> Floats:
        effects = self.over(0, block.shape[1])
        factors = np.where(self.multiplies[:, None], 1 + effects, 1)
        return np.where(self.multiplies[:, None], block / factors, block - effects)

    def added_to(self, forecasts: Floats, first: int) -> Floats:
        effects = self.over(first, forecasts.shape[1])
        return np.where(self.multiplies[:, None], forecasts * (1 + effects), forecasts + effects)


def is_positive(block: Floats) -> Mask:
    return np.asarray(~(block <= 0).any(axis=1))


def find_pattern(block: Floats, season: int, multiplies: Mask, memory: float = _MEMORY) -> Pattern:
    """A row needs a cycle and a half to have a pattern."""
    if season == 1 or block.shape[1] <= season:
        return Pattern(np.zeros((len(block), season)), multiplies, np.zeros(len(block)))
    trend = trend_of(block, season)
    trend = np.where(multiplies[:, None], np.maximum(trend, 0.2 * block), trend)
    deviations = (block - trend) / np.where(multiplies[:, None], trend, 1)
    padded = np.pad(deviations, [(0, 0), (0, -block.shape[1] % season)], constant_values=np.nan)
    cycles = padded.reshape(len(block), -1, season)
    ages = np.maximum(block.shape[1] - 1 - np.arange(padded.shape[1]), 0) // season
    weights = ~np.isnan(cycles) * np.maximum(memory**ages, 1e-9).reshape(-1, season)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    cycles = np.nan_to_num(cycles)
    means = (weights * cycles).sum(axis=1)
    # The variance of a weighted mean is `chance` times that of one value.
    chance = (weights**2).sum(axis=1).mean(axis=1)
    scatter = (weights * (cycles - means[:, None]) ** 2).sum(axis=1).mean(axis=1)
    noise = scatter * chance / np.maximum(1 - chance, 1e-9)
    effects = means - means.mean(axis=1, keepdims=True)
    strength = np.clip(1 - noise / np.maximum(effects.var(axis=1), 1e-300), 0, 1)
    strength[chance > 0.77] = 0
    strength[~weights.any(axis=1).all(axis=1)] = 0
    effects *= strength[:, None]
    floor = np.where(multiplies, _LEAST_FACTOR - 1, -np.inf)
    return Pattern(np.maximum(effects, floor[:, None]), multiplies, strength)


def adjust(block: Floats, season: int) -> tuple[Floats, Pattern]:
    """The block without its season, which multiplies where a row is positive."""
    pattern = find_pattern(block, season, is_positive(block))
    return pattern.removed_from(block), pattern


def trend_of(block: Floats, width: int) -> Floats:
    """A centred moving mean, continued to a row's ends along its overall slope."""
    centre, count = row_means(block)[:, None], block.shape[1]
    if count <= width:
        return centre + 0 * block
    sums = np.pad(np.nancumsum(block - centre, axis=1), [(0, 0), (1, 0)])
    means = (sums[:, width:] - sums[:, :-width]) / width
    if width % 2 == 0:
        means = (means[:, 1:] + means[:, :-1]) / 2
    half, last = width // 2, means.shape[1] - 1
    first = np.minimum(count - lengths_of(block), last)[:, None]
    columns = np.arange(count) - half
    nearest = np.clip(columns, first, last)
    trend = np.take_along_axis(means, nearest, axis=1)
    slope = (trend[:, -1:] - trend[:, :1]) / np.maximum(last - first, width)
    trend += slope * (columns - nearest)
    return np.where(lengths_of(block)[:, None] > width, trend, 0) + centre + 0 * block
