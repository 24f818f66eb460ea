"""Bin edges that every fold and every tree learner share.

Learners see only bin numbers, so each split maps back to an exact threshold in double, whatever
precision the library works in, and the scorer can bin a row once for all members.
"""

import numpy as np
from numpy.typing import NDArray

from dbautoml.scoring.model import Floats

Bins = NDArray[np.uint16]

# With the bin for missing values these fill one byte, or four.
COARSE_EDGES = 254
FINE_EDGES = 1016
_SAMPLE = 50_000
# Not one half: averages of round numbers would land exactly on such an edge, where the last bit
# decides the side.
_BETWEEN = 0.5 - 2**-10 / np.pi


def find_edges(values: Floats, most: int) -> Floats:
    """Ascending edges. The first is -inf, which sets missing values apart in bin 0."""
    sample = values[:: len(values) // _SAMPLE + 1]
    distinct, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
    gaps = np.arange(len(distinct) - 1)
    if len(distinct) > most:
        gaps = _spread_cuts(distinct, counts, most - 1)
    lower, upper = distinct[gaps], distinct[gaps + 1]
    between = lower * (1 - _BETWEEN) + upper * _BETWEEN
    return np.concatenate(
        [[-np.inf], np.where((lower <= between) & (between < upper), between, lower)]
    )


def _spread_cuts(distinct: Floats, counts: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    """Spaced mostly by share of the rows, and partly by distance, which resolves a long tail."""
    capped = np.minimum(counts[:-1], 2 * counts.sum() / most)
    distance = np.sqrt(np.diff(distinct / 2))
    progress = np.cumsum(0.7 * capped / capped.sum() + 0.3 * distance / distance.sum())
    cuts = np.searchsorted(progress, (np.arange(most) + 0.5) / most)
    return np.unique(np.minimum(cuts, len(distinct) - 2))


def to_bins(values: Floats, edges: Floats) -> Bins:
    """Bin b holds the values above edge b - 1, up to and including edge b."""
    return np.where(np.isnan(values), 0, np.searchsorted(edges, values)).astype(np.uint16)


def merge_bins(bins: Bins, step: int) -> Bins:
    """The bins that `edges[::step]` would give."""
    return bins if step == 1 else (bins + np.uint16(step - 1)) // np.uint16(step)
