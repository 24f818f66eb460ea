"""Each stage on a table that is made to need it, or not to."""

import re

import numpy as np
import pytest

from dbautoml.training.interactions import find_interactions
from dbautoml.training.stages.features import subset_sizes


def numbers(rows, columns, seed=0):
    x = np.random.default_rng(seed).normal(size=(columns, rows))
    return x, {f"x{at}": column for at, column in enumerate(x)}


def decision(result, stage):
    return next(each.decision for each in result.stages if each.stage == stage)


def sizes_tried(result):
    return [trial.rows for trial in result.trials if trial.stage == "rows"]


def test_row_sampling_stops_early_on_an_easy_table(quick_fit):
    x, columns = numbers(60_000, 3)
    y = x[0] + np.random.default_rng(1).normal(size=60_000)
    result = quick_fit(columns | {"y": y}, seconds=200, algorithms=("linear",), folds=1)
    assert "more do not help" in decision(result, "rows")
    assert max(sizes_tried(result)) <= 8_000


def test_row_sampling_goes_on_for_a_hard_one(quick_fit):
    x, columns = numbers(20_000, 3)
    y = np.sin(3 * x[0] * x[1]) + np.cos(3 * x[1] * x[2])
    result = quick_fit(columns | {"y": y}, seconds=400, algorithms=("knn",), folds=1)
    assert decision(result, "rows").startswith("all rows")
    assert max(sizes_tried(result)) >= 8_000


def test_feature_selection_drops_planted_noise(quick_fit):
    x, columns = numbers(1_000, 40)
    y = x[3] + x[17] ** 2 - np.abs(x[29]) * 2
    result = quick_fit(
        columns | {"y": y}, seconds=200, algorithms=("knn",), skip=("tune", "stacking")
    )
    used = {feature.feature for feature in result.features if feature.used}
    assert {"x3", "x17", "x29"} <= used
    assert len(used) <= 6
    rankers = {trial.params.get("ranker") for trial in result.trials if trial.stage == "features"}
    assert rankers >= {"information", "anova", "forest", "adaboost", "mean"}


def test_subsets_grow_by_a_fifth():
    assert subset_sizes(30) == [1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 27]


def named_interactions(dataset):
    names = {s.feature: dataset.columns[min(s.columns)].name for s in dataset.signals}
    found = find_interactions(dataset, rows=len(dataset), most=3, seconds=60)
    return [({names[each] for each in one.features}, one.operator) for one in found]


def test_a_pair_of_integer_codes_is_found_to_be_a_category(dataset_of):
    generator = np.random.default_rng(0)
    a, b, c = generator.integers(25, size=(3, 6_000))
    y = generator.normal(size=(25, 25))[a, b] + generator.normal(size=6_000) > 0
    dataset = dataset_of({"a": a, "b": b, "c": c, "noise": generator.random(6_000), "y": y})
    assert named_interactions(dataset)[0] == ({"a", "b"}, None)


def test_a_difference_that_trees_cannot_draw_is_found(dataset_of):
    x, columns = numbers(4_000, 4)
    dataset = dataset_of(columns | {"y": np.sin(8 * (x[1] - x[2]))})
    assert named_interactions(dataset)[0] == ({"x1", "x2"}, "-")


@pytest.mark.parametrize("seed", range(3))
def test_no_interaction_is_found_in_noise(dataset_of, seed):
    generator, (_, columns) = np.random.default_rng(seed), numbers(3_000, 5, seed)
    columns |= {f"k{at}": generator.integers(5 * at, size=3_000) for at in range(1, 7)}
    assert named_interactions(dataset_of(columns | {"y": generator.random(3_000) < 0.3})) == []


def test_a_stack_is_kept_where_it_wins_and_served_as_fitted(fit):
    x, columns = numbers(2_500, 12)
    # A line finds the direction, and only a second layer can bend it.
    y = np.tanh(2 * x.sum(axis=0)) + np.random.default_rng(1).normal(0, 0.1, 2_500)
    result = fit(
        columns | {"y": y},
        120,
        algorithms=("linear", "lightgbm"),
        skip=("tune", "features"),
        folds=3,
    )
    assert re.match("layers kept: [12]", decision(result, "stack"))
    assert any(entry.weight > 0.5 and "stacked_on" in entry.params for entry in result.leaderboard)
    assert not [finding for finding in result.findings if finding.kind == "dropped_member"]
    assert result.score.value < 0.25


def test_a_stack_is_dropped_where_it_does_not(fit):
    x, columns = numbers(2_500, 4)
    y = x.sum(axis=0) + np.random.default_rng(1).normal(size=2_500)
    result = fit(
        columns | {"y": y}, 120, algorithms=("linear", "lightgbm"), skip=("tune", "features")
    )
    assert decision(result, "stack").startswith("dropped")


def bag_of(result, algorithm):
    refits = [t for t in result.trials if (t.stage, t.algorithm, t.folds) == ("bag", algorithm, 1)]
    served = [e for e in result.leaderboard if e.algorithm == algorithm and e.weight > 0]
    return len(refits), sum(entry.params["models"] for entry in served)


def test_models_of_all_the_rows_replace_the_folds_where_labels_are_clean(quick_fit):
    x, columns = numbers(300, 2)
    result = quick_fit(columns | {"y": x[0] * 2 + np.abs(x[1])}, ("network",), seconds=200, folds=3)
    refits, served = bag_of(result, "network")
    assert 2 <= served <= refits


def test_a_network_keeps_and_repeats_its_folds_where_labels_are_noisy(quick_fit):
    x, columns = numbers(300, 3)
    y = x[0] + np.random.default_rng(1).normal(size=300)
    result = quick_fit(columns | {"y": y}, ("network",), seconds=200, folds=3)
    refits, served = bag_of(result, "network")
    assert refits == 0
    assert served >= 6
