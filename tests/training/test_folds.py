"""Nothing leaks across folds."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbautoml.training.data.bins import find_edges, merge_bins, to_bins
from dbautoml.training.interactions import Interaction, add_interactions
from dbautoml.training.rankings import RANKERS, column_scores


def fold_of_rows(splits):
    folds = np.full(len(splits.target), -1)
    for fold in splits.folds():
        folds[splits.valid_rows(fold)] = fold.number
    return folds


def test_copies_of_a_row_share_a_fold(read):
    x = np.random.default_rng(0).normal(size=(2, 200))
    splits = read({"a": np.tile(x[0], 3), "b": np.tile(x[1], 3), "y": np.tile(x[0] > 0, 3)}).splits
    folds = fold_of_rows(splits).reshape(3, -1)
    assert (folds == folds[0]).all()
    assert set(folds[0]) == set(range(5))


def test_rows_that_match_by_chance_do_not(read):
    colours = np.random.default_rng(0).choice(["red", "green", "blue"], 600)
    folds = fold_of_rows(read({"colour": colours, "y": colours == "red"}).splits)
    assert set(folds[colours == "red"]) == set(range(5))


def test_a_group_shares_a_fold(read):
    generator = np.random.default_rng(0)
    key = generator.integers(40, size=400)
    folds = fold_of_rows(read({"key": key, "y": generator.normal(size=400)}, group="key").splits)
    assert all(len(set(folds[key == each])) == 1 for each in range(40))


def test_with_a_time_only_the_latest_rows_validate(read):
    when = np.random.default_rng(0).permutation(500)
    splits = read({"when": when, "y": np.sin(when)}, time="when").splits
    assert sorted(when[splits.validated]) == list(range(400, 500))


def test_folds_and_samples_keep_rare_classes(read):
    labels = ["a"] * 500 + ["b"] * 10 + ["c"]
    splits = read({"x": np.arange(511.0) ** 0.5, "y": labels}).splits
    assert np.bincount(fold_of_rows(splits)[500:510]).tolist() == [2] * 5
    for fold in splits.folds():
        assert {labels[row] for row in splits.train_rows(fold, 20)} == {"a", "b", "c"}


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_held_out_labels_reach_no_encoding_and_no_ranking(dataset_of, task):
    generator = np.random.default_rng(0)
    city, code = generator.integers(30, size=(2, 600))
    y = {
        "binary": city % 2,
        "multiclass": np.minimum(city // 5, 2),
        "regression": city + code * 1.0,
    }
    dataset = dataset_of(
        {"city": city.astype(str), "code": code, "y": y[task]},
        task=task,
        types={"city": "category"},
    )
    keys = [signal.feature for signal in dataset.signals if signal.role in ("code", "number")]
    dataset = add_interactions(dataset, [Interaction(tuple(keys))])
    fold = dataset.splits.folds()[0]
    held, values = dataset.splits.valid_rows(fold), dataset.target.values.copy()
    values[held] = generator.permutation(values[held])
    scrambled = replace(dataset, target=replace(dataset.target, values=values), rankings={})

    before, after = (each.encoded(fold, dataset.signals) for each in (dataset, scrambled))
    assert len(before) >= 2
    for feature in before:
        np.testing.assert_allclose(before[feature].values, after[feature].values, atol=1e-6)
    for ranker in RANKERS:
        assert column_scores(dataset, fold, ranker) == pytest.approx(
            column_scores(scrambled, fold, ranker)
        )


def test_a_row_is_not_encoded_by_its_own_label(dataset_of):
    generator = np.random.default_rng(0)
    y = generator.integers(2, size=4000)
    dataset = dataset_of({"key": [f"k{i // 2}" for i in range(4000)], "y": y})
    (encoded,) = dataset.encoded(dataset.splits.folds()[0], dataset.signals).values()
    assert abs(np.corrcoef(encoded.values[:4000], y)[0, 1]) < 0.05


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.floats(allow_infinity=False), min_size=1), st.integers(2, 9), st.integers(1, 4))
def test_a_split_on_bins_is_the_same_split_on_values(numbers, most, step):
    values = np.array(numbers)
    edges = find_edges(values, most)
    bins = merge_bins(to_bins(values, edges), step)
    assert len(edges) <= most
    for cut, threshold in enumerate(edges[::step]):
        assert ((bins > cut) == (values > threshold)).all()
