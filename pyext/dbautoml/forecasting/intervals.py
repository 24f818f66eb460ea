"""The band around a forecast: backtest errors, scaled to each series and each step."""

from dataclasses import dataclass, replace

import numpy as np

from dbautoml.errors import InvalidArgument
from dbautoml.forecasting.history import History, Integers, row_means
from dbautoml.scoring.model import Floats

LEVELS = np.r_[np.arange(100) / 100, 0.995, 0.999]

_FEWEST_RECENT = 12
# With no changes to go by, a series is taken to move by this share of its size.
_UNKNOWN_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Intervals:
    """Half a band is `volatility * factor * growth * quantile`."""

    lag: int  # over how many periods a series' volatility is measured
    factors: Floats  # for each series
    growth: Floats  # for each step
    quantiles: Floats  # for each of the LEVELS

    def reordered(self, positions: Integers) -> "Intervals":
        return replace(self, factors=np.where(positions >= 0, self.factors[positions], 1))

    def spreads(self, rows: History) -> Floats:
        return volatility(rows, self.lag) * self.factors[rows.series]

    def widths(self, level: float) -> Floats:
        """Half the band at each step, for a spread of 1."""
        return self.growth * float(np.interp(level, LEVELS, self.quantiles))


def check_level(level: float) -> float:
    if not 0 < level <= LEVELS[-1]:
        raise InvalidArgument(f"The level must be above 0 and at most {LEVELS[-1]}, not {level}")
    return level


def band(
    forecasts: Floats, spreads: Floats, floors: Floats, widths: Floats
) -> tuple[Floats, Floats]:
    half = spreads[:, None] * widths
    return np.maximum(forecasts - half, floors[:, None]), forecasts + half


def volatility(rows: History, season: int) -> Floats:
    """How far each row has lately moved in a season, or in a period where it is short."""
    recent = max(_FEWEST_RECENT, 2 * season)
    result = np.empty(len(rows))
    for at, block in rows.recent(4 * recent + season).blocks():
        lengths = rows.lengths[at]
        changes = np.abs(block[:, season:] - block[:, :-season])
        seasonal = (row_means(changes[:, -recent:]) + row_means(changes)) / 2
        unknown = _UNKNOWN_SHARE * row_means(np.abs(block))
        stepwise = np.maximum(row_means(np.abs(np.diff(block))), unknown * (lengths < 4))
        moved = np.where(lengths > season + 3, seasonal, stepwise)
        result[at] = np.where(moved > 0, moved, 1e-3 * stepwise)
    # A row that has been still for long may yet move as it once did.
    still = np.flatnonzero(result == 0)
    for at, block in rows.take(still).blocks():
        result[still[at]] = row_means(np.abs(np.diff(block)))
    return result
