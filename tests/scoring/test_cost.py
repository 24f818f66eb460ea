import numpy as np
import pytest
from random_models import random_model, random_trees

from dbautoml.scoring.cost import estimate_us
from dbautoml.scoring.structure import bodies, simplified


def test_more_and_larger_trees_cost_more():
    rng = np.random.default_rng(0)
    few, many, large = (
        estimate_us(random_trees(rng, [0], sizes)) for sizes in ([30] * 2, [30] * 4, [900] * 4)
    )
    assert many == pytest.approx(2 * few)
    assert large > many


@pytest.mark.parametrize("seed", range(9))
def test_every_kind_of_body_has_a_cost(seed):
    model = simplified(random_model(seed))
    costs = [estimate_us(body) for body in bodies(model)]
    assert 0 < min(costs) <= sum(costs) < np.inf
