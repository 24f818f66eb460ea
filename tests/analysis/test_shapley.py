"""Explanations against Shapley's own definition."""

from itertools import permutations

import numpy as np
import pyarrow as pa
import pytest
from made_models import background_for, network_blob, never, normal_rows
from random_models import KINDS, random_model, random_rows

from dbautoml.analysis import effects, shapley
from dbautoml.analysis.frame import Frame
from dbautoml.analysis.shapley import Explainer
from dbautoml.scoring.blob import write_blob
from dbautoml.scoring.scorer import Scorer


def explain(scorer, background, rows, output=None):
    explainer = Explainer.calibrated(scorer, background, never)
    return explainer.explain(scorer, Frame.read(rows, scorer.manifest.columns), output, never)


def brute_force(scorer, background, row, output):
    """The mean gain from each column over every order, scoring plain tables."""
    names = background.column_names
    worths = {}

    def worth(taken):
        if taken not in worths:
            columns = [
                pa.repeat(row[name][0], len(background)) if name in taken else background[name]
                for name in names
            ]
            worths[taken] = scorer.score(pa.table(columns, names=names)).values[:, output].mean()
        return worths[taken]

    gains, orders = dict.fromkeys(names, 0.0), list(permutations(names))
    for order in orders:
        for step, name in enumerate(order):
            gains[name] += worth(frozenset(order[: step + 1])) - worth(frozenset(order[:step]))
    return [gains[name] / len(orders) for name in names]


@pytest.mark.parametrize("seed", range(6))
def test_small_models_equal_brute_force(seed):
    """Stacks of every kind of body, over NULLs, dates and unseen categories."""
    scorer = Scorer(write_blob(random_model(seed, KINDS[:-1])))
    rng, names = np.random.default_rng(seed), [column.name for column in scorer.manifest.columns]
    examples, rows = (pa.table(random_rows(rng, size)).select(names) for size in (12, 2))
    explained = explain(scorer, background_for(scorer, examples), rows)
    for at, output in enumerate(explained.outputs):
        expected = brute_force(scorer, examples, rows.slice(at, 1), output)
        assert explained.contributions[at] == pytest.approx(expected, abs=1e-9)
    assert not explained.contributions[:, names.index("unused")].any()


def tangled(columns, classes=("no", "yes")):
    rng, names = np.random.default_rng(columns), [f"x{at}" for at in range(columns)]
    first = rng.normal(size=(columns, 16)) / columns**0.5
    first[-1] = 0
    last = rng.normal(size=(16, len(classes) if len(classes) > 2 else 1))
    scorer = Scorer(network_blob(names, [first, last], classes))
    return scorer, background_for(scorer, normal_rows(0, 300, names)), normal_rows(1, 5, names)


def test_sampled_values_are_near_the_exact_ones(monkeypatch):
    scorer, background, rows = tangled(11)
    assert Explainer.calibrated(scorer, background, never).orders is not None
    sampled = explain(scorer, background, rows).contributions
    monkeypatch.setattr(shapley, "EXACT_COLUMNS", 11)
    exact = explain(scorer, background, rows).contributions
    assert np.linalg.norm(sampled - exact) < 0.05 * np.linalg.norm(exact)


@pytest.mark.parametrize("classes", [(), ("no", "yes"), ("a", "b", "c")])
@pytest.mark.parametrize("columns", [2, 9, 40, 300])
def test_values_add_up_and_an_idle_column_gets_none(columns, classes):
    scorer, background, rows = tangled(columns, classes)
    rows = rows.slice(0, 2)
    explained, served = explain(scorer, background, rows), scorer.score(rows).values
    expected = served.max(axis=1) if len(classes) > 2 else served[:, -1]
    assert explained.base + explained.contributions.sum(axis=1) == pytest.approx(
        expected, abs=1e-12
    )
    assert explained.contributions[:, -1] == pytest.approx(0, abs=1e-14)


def test_a_row_is_explained_the_same_alone_or_as_python_values():
    scorer, background, rows = tangled(20)
    together = explain(scorer, background, rows).contributions
    alone = Frame.read_row(rows.to_pylist()[3], scorer.manifest.columns)
    again = Explainer.calibrated(scorer, background, never).explain(scorer, alone, None, never)
    assert again.contributions[0].tolist() == together[3].tolist()


def test_a_linear_model_gives_each_slope_times_the_distance_from_the_mean():
    names, slopes = list("abcdefgh"), np.arange(1.0, 9)
    scorer, examples = Scorer(network_blob(names, [slopes])), normal_rows(0, 1000, names)
    background, rows = background_for(scorer, examples), normal_rows(1, 4, names)
    expected = slopes * (np.array(rows.columns).T - np.mean(examples.columns, axis=1))
    # 32 random rows would be off by 0.18 of a slope.
    errors = (explain(scorer, background, rows).contributions - expected) / slopes
    assert np.abs(errors).max() < 0.06

    ranked = effects.importance(effects.explain_examples(scorer, background, never), background)
    assert {row.feature: row.importance for row in ranked} == pytest.approx(
        dict(zip(names, slopes * (2 / np.pi) ** 0.5, strict=True)), rel=0.2
    )
    curve = effects.dependence(scorer, background, 2)
    assert np.diff(curve.outputs[:, 0]) / np.diff(curve.cells) == pytest.approx(3)


def test_a_poll_can_stop_the_work():
    scorer, background, rows = tangled(9)

    def cancel():
        raise InterruptedError

    with pytest.raises(InterruptedError):
        Explainer.quick(background).explain(
            scorer, Frame.read(rows, scorer.manifest.columns), None, cancel
        )
