"""Counts a column, or the predictions, in bins that the rows of the fit define."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dbautoml.manifest import NULL_TEXT
from dbautoml.scoring.model import Floats

_BINS = 10
_FEWEST_IN_A_BIN = 20
_NEW_LEVELS_TRACKED = 100
# Predictions are binned on a scale where 1 is a logit, or about half the target's typical spread.
_STEPS = np.linspace(-4, 4, 161)
_CUTS = np.arange(-3.0, 4)
_BLUR = 0.4


class Numbers:
    """Deciles, then NULL. A value that many rows share, such as 0, gets a bin to itself."""

    ordered = True

    def __init__(self, numbers: Floats) -> None:
        present = np.sort(numbers[~np.isnan(numbers)])
        bins = min(_BINS, max(2, len(present) // _FEWEST_IN_A_BIN))
        edges = present[np.arange(1, bins) * len(present) // bins] if len(present) else present
        copies = np.searchsorted(present, edges, "right") - np.searchsorted(present, edges)
        shared = edges[copies > max(1, len(present) / (2 * bins))]
        self._edges = np.unique(np.r_[edges, np.nextafter(shared, np.inf)])
        self.expected = self._count(numbers)
        self.observed = np.zeros_like(self.expected)

    def add(self, numbers: Floats) -> None:
        self.observed += self._count(numbers)

    def _count(self, numbers: Floats) -> Floats:
        nulls = np.count_nonzero(np.isnan(numbers))
        above = [np.count_nonzero(numbers >= edge) for edge in self._edges]
        return np.append(-np.diff(np.array([len(numbers) - nulls, *above, 0], np.float64)), nulls)


class Categories:
    """Each common level, then runs of rare ones in alphabetical order, unseen levels, and NULL."""

    ordered = False

    def __init__(self, texts: pa.Array, known: Sequence[str]) -> None:
        """`known` are levels that the fit saw, whether or not they are among `texts`."""
        tally = pc.value_counts(texts.cast(pa.large_string()))
        counts = dict(zip(*(each.to_pylist() for each in tally.flatten()), strict=True))
        nulls, levels = counts.pop(NULL_TEXT, 0), sorted(counts)
        seen = np.array([counts[level] for level in levels], np.float64)
        bins = _bin_levels(seen)
        unseen = bins.max(initial=-1) + 1
        # As many rows of a like table hold an unseen level as here hold one that is seen once.
        self.expected: Floats = np.append(
            np.bincount(np.where(seen > 1, bins, unseen), seen, unseen + 1), nulls
        )
        self.observed = np.zeros_like(self.expected)
        others = sorted(set(known) - {*levels, NULL_TEXT})
        self._levels = pa.array([*levels, NULL_TEXT, *others], pa.large_string())
        self._bins = np.r_[bins, unseen + 1, np.full(len(others) + 1, unseen)]
        self.new_rows = 0
        self.new_levels: Counter[str] = Counter()

    def add(self, texts: pa.Array) -> None:
        levels, tally = pc.value_counts(texts).flatten()
        counts, last = tally.to_numpy(), len(self._levels)
        found = pc.index_in(levels.cast(pa.large_string()), self._levels).fill_null(last).to_numpy()
        self.observed += np.bincount(self._bins[found], counts, len(self.observed))
        new = np.flatnonzero(found == last)
        self.new_rows += int(counts[new].sum())
        common = new[np.argsort(-counts[new], kind="stable")[:_NEW_LEVELS_TRACKED]]
        names = levels.take(common).to_pylist()
        self.new_levels.update(dict(zip(names, counts[common].tolist(), strict=True)))
        self.new_levels = Counter(dict(self.new_levels.most_common(_NEW_LEVELS_TRACKED)))


def _bin_levels(counts: Floats) -> NDArray[np.intp]:
    common = counts >= max(_FEWEST_IN_A_BIN, counts.sum() / (4 * _BINS))
    repeated = np.where(common | (counts == 1), 0, counts)
    size = max(2 * _FEWEST_IN_A_BIN, counts.sum() / _BINS)
    runs = ((np.cumsum(repeated) - repeated) // size).astype(np.intp)
    return np.unique(np.where(common, -1 - np.arange(len(counts)), runs), return_inverse=True)[1]


class Outputs:
    """Predictions, blurred on the scale of the target.

    The reference comes from each fold's model, and the served model is their average. The blur
    hides that small difference, which sharp bins would show wherever predictions crowd together.
    """

    ordered = False

    def __init__(self, values: Floats, actual: Floats) -> None:
        """For a regressor, `actual` are the target's values or the next best thing."""
        self._centre = float(values[:, -1].mean())
        self._unit = float(np.abs(actual - actual.mean()).mean()) / 1.5 or 1.0
        self.expected = self._count(values)
        self.observed = np.zeros_like(self.expected)

    def add(self, values: Floats) -> None:
        self.observed += self._count(values)

    def _count(self, values: Floats) -> Floats:
        """The last bin is for NULL, as in the other histograms."""
        if values.shape[1] > 2:
            return np.append(values.sum(axis=0), 0)
        if values.shape[1] == 2:
            scaled = _logit(values[:, 1]) - _logit(np.array(self._centre))
        else:
            scaled = (values[:, 0] - self._centre) / self._unit
        steps = np.rint((scaled.clip(_STEPS[0], _STEPS[-1]) - _STEPS[0]) / np.diff(_STEPS)[0])
        counts = np.bincount(steps.astype(np.intp), minlength=len(_STEPS))
        below = (counts / (1 + np.exp((_STEPS - _CUTS[:, None]) / _BLUR))).sum(axis=1)
        return np.append(np.diff(np.r_[0, below, len(values)]), 0)


def _logit(shares: Floats) -> Floats:
    clipped = shares.clip(1e-9, 1 - 1e-9)
    return np.asarray(np.log(clipped / (1 - clipped)))
