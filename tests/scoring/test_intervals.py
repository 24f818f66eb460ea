from dataclasses import replace

import numpy as np
import pytest
from random_models import manifest_for

from dbautoml.errors import InvalidArgument
from dbautoml.scoring.intervals import half_width


def with_residuals(residuals, kept):
    stored = np.sort(residuals)[np.linspace(0, len(residuals) - 1, kept).round().astype(int)]
    return replace(
        manifest_for("regression"), residuals=tuple(stored), residual_count=len(residuals)
    )


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_intervals_cover_their_level(level):
    seen, new = np.abs(np.random.default_rng(0).standard_t(3, (2, 20_000)))
    assert np.mean(new <= half_width(with_residuals(seen, 1001), level)) == pytest.approx(
        level, abs=0.01
    )


def test_few_rows_widen_the_interval_and_then_refuse():
    manifest = with_residuals(np.arange(1.0, 20), 19)
    assert half_width(manifest, 0.9) == 18
    assert half_width(manifest, 0.95) == 19
    with pytest.raises(InvalidArgument, match=r"19 rows.*0\.95"):
        half_width(manifest, 0.96)


@pytest.mark.parametrize("level", [0, 1, 90, float("nan")])
def test_a_level_is_a_share(level):
    with pytest.raises(InvalidArgument, match="between 0 and 1"):
        half_width(with_residuals(np.arange(100.0), 10), level)
