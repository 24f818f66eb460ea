"""Targets that are sets of labels, from text and from other columns."""

import json

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics
from tickets import tickets

from dbautoml.analysis.evaluation import evaluate
from dbautoml.analysis.resampling import Rows
from dbautoml.errors import AutoMLError
from dbautoml.manifest import Manifest
from dbautoml.metrics import Outcomes
from dbautoml.scoring.scorer import Scorer
from dbautoml.scoring.stock import run_stock
from dbautoml.training import algorithms
from dbautoml.training.assembly import Export, export
from dbautoml.training.blending import Blend
from dbautoml.training.candidates import Config, baseline
from dbautoml.training.data.reading import make_dataset, read_table
from dbautoml.training.data.target import read_target
from dbautoml.training.decisions import choose_rule, predicted_by
from dbautoml.training.trials import Trial, run_trial

ODD_LABEL = 'a "b", {c}'


def numbered_sets(rows=400):
    x = np.random.default_rng(0).normal(size=(rows, 3))
    sets = [[n for n, holds in ((10, a > 0), (9, b > 1), (2, a + c > 1)) if holds] for a, b, c in x]
    return pa.table({"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "y": sets})


def test_sets_of_labels_through_every_function(db, load):
    columns = ["id", "body", "amount", "tags"]
    load(db, "tickets", tickets(500).select(columns))
    load(db, "new", new := tickets(100, seed=1).select(columns))
    db.run("UPDATE tickets SET tags = NULL WHERE id = 0")
    db.fit("tickets", "tags", budget="1 h")
    about = "SELECT task, metric, score > 0.9, baseline < 0.5 FROM automl.models WHERE name = $1"
    assert db.rows(about, "tickets") == [("multilabel", "jaccard", True, True)]

    predicted = db.column("SELECT automl_predict('tickets', n) FROM new n ORDER BY id")
    right = [set(p) == set(a) for p, a in zip(predicted, new["tags"].to_pylist(), strict=True)]
    assert np.mean(right) > 0.85
    assert any(ODD_LABEL in labels for labels in predicted)
    db.value("SELECT automl_score('tickets', 'new', 'scored')")
    db.value("SELECT automl_create_view('tickets', 'new', 'live')")
    for relation in ("scored", "live"):
        assert db.column(f"SELECT prediction FROM {relation} ORDER BY id") == predicted
        assert db.value(f"SELECT avg(probability) FROM {relation}") > 0.7
    cast = "SELECT CAST(automl_predict('tickets', n) AS text[]) FROM new n ORDER BY id"
    assert db.column(cast) == predicted
    chances = db.json("SELECT automl_probabilities('tickets', n) FROM new n WHERE id = 1")
    assert list(chances) == [ODD_LABEL, "billing", "large", "login", "parcel"]
    explained = db.json("SELECT automl_explain('tickets', n, 'large') FROM new n WHERE id = 1")
    assert next(iter(explained["contributions"])) == "amount"

    measured = dict(db.rows("SELECT metric, value FROM automl_evaluate('tickets', 'new')"))
    assert measured["exact_match"] == pytest.approx(np.mean(right))
    compared = db.rows(
        "SELECT value - other_value FROM automl_compare('tickets', 'tickets', 'new')"
    )
    assert compared == [(0,)] * 6
    gains = "SELECT gain FROM automl_gains('tickets', 'new', 'login') WHERE percentile = 50"
    assert db.value(gains) == pytest.approx(1)
    assert not any(db.column("SELECT drifted FROM automl_drift('tickets', 'new')"))
    assert "Jaccard" in db.value("SELECT automl_report('tickets')")
    db.refuses("no one cell", "SELECT * FROM automl_confusion('tickets', 'new')")
    db.refuses("needs the class", "SELECT automl_predict_proba('tickets', n) FROM new n")
    db.run("UPDATE new SET tags = ARRAY['unheard of'] WHERE id >= 50")
    worse = db.value("SELECT value FROM automl_evaluate('tickets', 'new') WHERE metric = 'jaccard'")
    assert 0.4 < worse <= 0.5


def test_sets_of_numbers_keep_their_type_and_may_be_empty(db):
    db.run(
        "CREATE TABLE sets AS SELECT tenure, CASE WHEN tenure < 20 THEN CAST(ARRAY[] AS integer[]) "
        "WHEN tenure < 40 THEN ARRAY[10] ELSE ARRAY[10, 9, 9, NULL] END AS codes FROM customers"
    )
    db.fit("sets", "codes", budget="1 h")
    sql = (
        "SELECT automl_predict('sets', s) FROM (VALUES (5), (30), (50)) s (tenure) ORDER BY tenure"
    )
    assert db.column(sql) == [[], [10], [9, 10]]
    db.refuses("predicts sets of labels", "SELECT automl_to_sql('sets')")


@pytest.mark.parametrize(
    "name", [n for n in algorithms.names() if algorithms.suits(n, "multilabel")]
)
def test_each_algorithm_learns_sets_and_exports_them(request_for, name):
    dataset = make_dataset(read_table(request_for(table := numbered_sets(), "y", folds=2)))
    config = Config(name, algorithms.load(name).proxy, effort=0.4)
    candidate = run_trial(dataset, Trial(config, dataset.splits.folds(), 3_600)).candidate
    assert candidate.loss < 0.5 * baseline(dataset).loss
    exported = export(dataset, Blend((candidate,), np.ones(1), candidate.loss))
    assert isinstance(exported, Export)
    compiled, stock = Scorer(exported.blob).score(table), run_stock(exported.blob, table)
    np.testing.assert_allclose(compiled.values, stock.values, atol=1e-9)
    np.testing.assert_array_equal(compiled.chosen, stock.chosen)


def test_the_metrics_are_scikit_learns():
    generator = np.random.default_rng(0)
    values = generator.beta(1, 3, (600, 4))
    actual, predicted = generator.random(values.shape) < values, values > 0.3
    weights = generator.uniform(0.5, 2, 600)
    manifest = Manifest("multilabel", "y", "text", "", "jaccard", (), tuple("abcd"))
    whole = Rows([Outcomes(actual * 1.0, values, predicted)], weights)
    parts = map(whole.take, np.split(np.arange(600), 3))
    measured = {row.metric: row for row in evaluate(manifest, parts, lambda: None)}
    pair, weighed = (actual, predicted), {"sample_weight": weights}
    losses = [metrics.log_loss(a, v, **weighed) for a, v in zip(actual.T, values.T, strict=True)]
    assert {name: row.value for name, row in measured.items()} == pytest.approx(
        {
            "jaccard": metrics.jaccard_score(*pair, average="samples", zero_division=1, **weighed),
            "micro_f1": metrics.f1_score(*pair, average="micro", **weighed),
            "macro_f1": metrics.f1_score(*pair, average="macro", **weighed),
            "exact_match": metrics.accuracy_score(*pair, **weighed),
            "hamming_loss": metrics.hamming_loss(*pair, **weighed),
            "log_loss": np.mean(losses),
        }
    )
    assert all(row.low < row.value < row.high for row in measured.values())
    assert measured["hamming_loss"].baseline == pytest.approx(
        np.average(actual.mean(1), 0, weights)
    )


@pytest.mark.parametrize("metric", ["jaccard", "micro_f1", "macro_f1"])
def test_tuned_thresholds_beat_one_half(request_for, metric):
    generator = np.random.default_rng(0)
    values = generator.beta(1, [2, 3, 4, 20], (4_000, 4))
    sets = [np.flatnonzero(row).tolist() for row in generator.random(values.shape) < values]
    target, _ = read_target(request_for(pa.table({"y": sets}), "y", metric=metric))
    tuned = predicted_by(choose_rule(target, values), values)
    scores = [
        target.metric.measure(Outcomes(target.values, values, p)) for p in (tuned, values > 0.5)
    ]
    assert scores[0] > scores[1] + 0.01


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([["a"], ["a", "a"], None], {}, "the same labels in every row"),
        ([[["a"]], [["b"]]], {}, "where a list of labels is needed"),
        ([[f"l{n}"] for n in range(1_001)], {}, "1,001 labels, and the limit is 1,000"),
        ([["a"], ["b"]], {"task": "binary"}, "holds sets of labels"),
        ([["a"], ["b"]], {"metric": "auc"}, "Use one of log_loss, jaccard"),
        (["a, b", "b"], {"task": "multilabel"}, "where a list of labels is needed"),
    ],
)
def test_an_unusable_target_is_refused(request_for, values, options, message):
    with pytest.raises(AutoMLError, match=message):
        read_target(request_for(pa.table({"y": values}), "y", **options))


def test_json_in_a_text_column_is_taken_when_asked(request_for):
    table = pa.table({"y": [json.dumps(each) for each in (["b", "a"], [], ["b"])]})
    target, _ = read_target(request_for(table, "y", task="multilabel"))
    assert (target.classes, target.values.tolist()) == (("a", "b"), [[1, 1], [0, 0], [0, 1]])
