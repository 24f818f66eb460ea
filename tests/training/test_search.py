import math
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from dbautoml.training.pool import Pool
from dbautoml.training.search.halving import Halving
from dbautoml.training.search.hypergd import HyperGD
from dbautoml.training.search.samplers import OptunaSearch
from dbautoml.training.search.space import Choice, Range

SPACE = {
    "x": Range(-5, 5),
    "rate": Range(1e-4, 1, log=True),
    "leaves": Range(2, 200, log=True, integer=True),
    "kind": Choice(("a", "b", "c")),
}
START = {"x": -4.0, "rate": 0.5, "leaves": 3, "kind": "a"}


def bowl(params):
    return (
        ((params["x"] - 1.7) / 5) ** 2
        + (math.log10(params["rate"] / 0.003) / 2) ** 2
        + math.log10(params["leaves"] / 40) ** 2
        + 0.3 * (params["kind"] != "c")
    )


def valley(params):
    """With a crease, and with two hyperparameters that interact."""
    x, rate = (params["x"] + 1) / 5, math.log10(params["rate"] / 0.02) / 2
    return abs(x) + (rate + 0.5 * x) ** 2 + 0.2 * (params["kind"] != "b")


def minimise(search, function, seed, trials=200):
    """Keeps three trials in flight, and answers them out of order."""
    generator, flying, best = np.random.default_rng(seed), [], (math.inf, None)
    for _ in range(trials):
        while len(flying) < 3 and (suggestion := search.ask()):
            flying.append(suggestion)
        if not flying:
            break
        suggestion = flying.pop(generator.integers(len(flying)))
        loss = function(suggestion.params) + generator.normal(0, 0.005)
        search.tell(suggestion, loss)
        best = min(best, (loss, function(suggestion.params)))
    return best[1]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("function", [bowl, valley])
def test_hypergd_finds_the_minimum_of_a_noisy_function(function, seed):
    assert function(START) > 0.9
    assert minimise(HyperGD(SPACE, START, function(START), 0.005), function, seed) < 0.05


def test_hypergd_ends_on_a_flat_function_without_repeating_a_trial():
    search, seen = HyperGD(SPACE, START, 1.0, noise=0.01), []
    while suggestion := search.ask():
        seen.append(tuple(suggestion.params.values()))
        search.tell(suggestion, 1.0)
    assert len(seen) == len(set(seen)) <= 3 * 6 + 2


def test_hypergd_steps_around_trials_that_fail():
    def cliff(params):
        return math.inf if params["x"] > 3 or params["kind"] == "b" else bowl(params)

    assert minimise(HyperGD(SPACE, START, bowl(START), 0.005), cliff, 0) < 0.05


def test_hypergd_keeps_launching_and_narrowing_while_a_slow_trial_runs():
    search, release = HyperGD(SPACE, START, bowl(START), 0.005), threading.Event()
    with ThreadPoolExecutor(2) as executor:
        pool = Pool(executor, workers=2)
        slow = pool.start(partial(release.wait, 60), 60)
        search.ask()  # the slow trial's suggestion, never answered
        while suggestion := search.ask():
            run = pool.start(partial(bowl, suggestion.params), 60)
            pool.wait_for_worker()
            search.tell(suggestion, run.result)
        assert not slow.over
        release.set()
    assert search.best_loss < 0.02


@pytest.mark.parametrize("kind", ["random", "bayesian", "evolutionary"])
def test_the_other_searches_improve_on_the_start(kind):
    assert minimise(OptunaSearch(kind, SPACE, START, bowl(START), 0), bowl, 0, trials=60) < 0.5


def test_halving_cuts_the_worse_trials_and_estimates_their_loss():
    halving = Halving(folds=5)
    assert halving.cutoffs() == {1: math.inf, 3: math.inf}
    assert halving.note({1: 0.5, 3: 0.6, 5: 0.7}) == 0.7
    halving.note({1: 0.6, 3: 0.7, 5: 0.8})
    assert 0.5 < halving.cutoffs()[1] < 0.6
    assert halving.note({1: 0.9}) == pytest.approx(1.1)
