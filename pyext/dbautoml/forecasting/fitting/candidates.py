"""Which methods are worth a try on a panel, most promising for their cost first."""

import numpy as np

from dbautoml.forecasting.fitting import learners, smoothers
from dbautoml.forecasting.fitting.lesson import Candidate
from dbautoml.forecasting.history import History, Outlook, lengths_of
from dbautoml.forecasting.methods import BASELINES, METHODS

_ORDER = (
    *BASELINES, "mean", "drift", "croston", "tsb", "theta", "ses", "damped_trend",
    "hw_multiplicative_damped", "hw_additive_damped", "multi_season", "lightgbm",
    "adjusted_network", "network", "linear", "hw_multiplicative", "hw_additive", "ces",
    "optimized_theta", "ets",
)  # fmt: skip

CANDIDATES = dict.fromkeys(METHODS, Candidate()) | smoothers.CANDIDATES | learners.CANDIDATES

# A shared model with fewer windows than this only learns their noise.
_FEWEST_WINDOWS = {"linear": 40, "lightgbm": 100, "network": 200, "adjusted_network": 200}


def suitable(history: History, outlook: Outlook, allowed: tuple[str, ...] | None) -> list[str]:
    """The baselines are tried whatever is `allowed`, since the rest are measured against them."""
    zeros = np.concatenate([(b == 0).sum(axis=1) / lengths_of(b) for _, b in history.blocks()])
    windows = learners.window_counts(history, outlook).sum()
    applies = {
        "seasonal_naive": bool(outlook.seasons),
        "zero": (zeros > 0.5).any(),
        "multi_season": len(outlook.seasons) > 1,
        **dict.fromkeys(("croston", "tsb"), (zeros > 0.2).any()),
        **{name: bool(outlook.seasons) for name in METHODS if name.startswith("hw_")},
    }
    return [
        name
        for name in _ORDER
        if (applies.get(name, True) if allowed is None or name in BASELINES else name in allowed)
        and windows >= _FEWEST_WINDOWS.get(name, 0)
    ]
