"""Split-conformal prediction intervals, from the residuals in a regression model's manifest."""

import math

from dbautoml.errors import InvalidArgument
from dbautoml.manifest import Manifest


def half_width(manifest: Manifest, level: float = 0.9) -> float:
    """How far either side of a prediction holds the actual value for `level` of new rows."""
    if manifest.task != "regression":
        raise InvalidArgument(
            f'"{manifest.target}" is a class, so its model has no intervals',
            "Use automl_probabilities.",
        )
    if not 0 < level < 1:
        raise InvalidArgument(f"The level must lie between 0 and 1, not {level}")
    count, residuals = manifest.residual_count, manifest.residuals
    # A new row's residual is equally likely to take any of count + 1 ranks.
    rank = max(math.ceil(round((count + 1) * level, 9)), 1)
    if not residuals or rank > count:
        highest = math.floor(count / (count + 1) * 1e6) / 1e6
        raise InvalidArgument(
            f"The model was checked on {count} rows, too few for an interval at level {level}",
            f"The highest level they support is {highest}.",
        )
    # Between two stored order statistics, the larger keeps the guarantee.
    return residuals[math.ceil((rank - 1) * (len(residuals) - 1) / max(count - 1, 1))]
