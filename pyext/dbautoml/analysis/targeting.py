"""Acting on the likeliest rows first: the gains chart, and where to stop."""

import math
from dataclasses import dataclass

import numpy as np

from dbautoml.analysis.ranking import Ranking
from dbautoml.analysis.results import Cutoff, Gain


def gains(ranking: Ranking) -> list[Gain]:
    """At each percentile. Rows with equal scores share their positives evenly."""
    total = ranking.negative + ranking.positive
    percentiles = np.arange(1, 101)
    shares, found = percentiles / 100, np.zeros(100)
    for block in ranking.blocks():
        negative, positive = block.cumulative()
        before = block.negative_before + block.positive_before
        curve = np.r_[before, negative + positive], np.r_[block.positive_before, positive]
        found = np.where(shares * total > before, np.interp(shares * total, *curve), found)
    gain, ideal = found / ranking.positive, np.minimum(shares * total / ranking.positive, 1)
    best = np.argmax((gain - shares).round(12))
    columns = (percentiles, gain, gain / shares, shares, ideal, percentiles == percentiles[best])
    return list(map(Gain, *(column.tolist() for column in columns)))


@dataclass(frozen=True)
class Stakes:
    """What each outcome costs for one row, and how many rows can be acted on."""

    true_positive: float = 0.0
    false_positive: float = 0.0
    false_negative: float = 0.0
    true_negative: float = 0.0
    capacity: float = math.inf

    @property
    def has_costs(self) -> bool:
        return any(
            (self.true_positive, self.false_positive, self.false_negative, self.true_negative)
        )


def choose_cutoff(ranking: Ranking, stakes: Stakes, labelled: int) -> Cutoff:
    """The cheapest threshold within the capacity; with no costs, the one that fills it."""
    per_hit = stakes.true_positive - stakes.false_negative
    per_miss = stakes.false_positive - stakes.true_negative
    threshold, hits, misses, least = None, 0.0, 0.0, 0.0
    for block in ranking.blocks():
        negative, positive = block.cumulative()
        selected = np.round(negative + positive)
        costs = per_hit * positive + per_miss * negative if stakes.has_costs else -selected
        costs[selected > stakes.capacity] = np.inf
        if costs[at := costs.argmin()] < least:
            threshold, least = float(block.scores[at]), float(costs[at])
            hits, misses = float(positive[at]), float(negative[at])
    idle = stakes.false_negative * ranking.positive + stakes.true_negative * ranking.negative
    return Cutoff(
        threshold=threshold,
        selected=round(hits + misses),
        true_positives=hits,
        false_positives=misses,
        false_negatives=max(ranking.positive - hits, 0.0),
        precision=None if threshold is None else hits / (hits + misses),
        recall=min(hits / ranking.positive, 1.0) if ranking.positive else None,
        cost=idle + least if stakes.has_costs else None,
        labelled=labelled,
    )
